#!/bin/sh
# The whole protocol for a tool that the agent runs, with curl and jq. Run it, approve the request, and run it again.
set -eu

post() {
  path=$1 body=$2
  shift 2
  curl --silent --show-error --fail --max-time 30 "$SECONDKEY_URL/api/v1$path" --data "$body" \
    --header "Authorization: Bearer $SECONDKEY_KEY" --header "Content-Type: application/json" "$@"
}
field() { printf %s "$request" | jq --raw-output --compact-output "$1"; }

# 1. Propose. The same Idempotency-Key always gives the same request, and follow=1 its successor if it has one.
request=$(post "/requests?follow=1" '{
  "tool": "issue_refund", "arguments": {"orderId": "A106", "amountCents": 25000},
  "on_behalf_of": "cus_6", "task_id": "ticket-6"
}' --header "Idempotency-Key: ticket-6-refund")

case $(field .state) in
  WAITING_FOR_APPROVAL) echo "Waiting: $(field .url)"; exit ;;
  APPROVED) ;;
  *) field .agent_message; exit ;;
esac

# 2. Claim. Only one response ever carries the token. Anything but a 200 ends the script, so the tool does not run.
request=$(post "/requests/$(field .id)/claim" "$(field '{tool, arguments}')")

# 3. Run the tool, with the arguments that the gate stored.
echo "Refunded $(field .arguments.amountCents) cents on $(field .arguments.orderId)."

# 4. Report. This is safe to send again.
post "/requests/$(field .id)/report" "$(field '{claim_token, outcome: "succeeded"}')" --retry 5 --output /dev/null
