# An airline's rules for its support agent (tau2-bench, Sierra Research, MIT licence), in front of a back office that
# enforces none of them. Checks stop what breaks a rule, the customer confirms each change, and staff judge the rest.
#
# In connectors.yaml:  airline: {type: http, base_url: "https://…", reads: [POST /flights/search]}
# The agent's runtime gives the airline's clock as the attribute `now`, such as 2030-03-01T09:00:00-05:00.
policy: airline
version: 1
timezone: EST
agents: {assistant: ["*"]}

settings:
  bag_fee: {value: 50, label: Dollars for each extra bag}
  insurance: {value: 30, label: Dollars a passenger for travel insurance}
  economy_bags: {value: 1, label: Free bags a passenger in economy}
  business_bags: {value: 2, label: Free bags a passenger in business}
  silver_bags: {value: 1, label: Further free bags a passenger for a silver member}
  gold_bags: {value: 2, label: Further free bags a passenger for a gold member}
  most_gift_cards: {value: 3, label: Gift cards that one reservation can use}
  free_cancellation: {value: 24h, label: How long after booking any reservation can be cancelled}
  for_cancellation: {value: 100, label: Dollars a passenger as compensation for a cancelled flight}
  for_delay: {value: 50, label: Dollars a passenger as compensation for a delayed flight}

wishes:   # what customers ask for, and cannot see for themselves in the agent's summary
  cheapest: [cheapest, least expensive, lowest price*, lowest fare*, lowest cost*]
  quickest: [quickest, fastest, shortest]
  deadline: [arriv* by, arriv* before, be there by, to be in * on, will be in * on]
  other_time: [later flight, earlier flight]
  upgrade: [upgrade*]
  change: [change my, change both, modify my, move my, switch to]
  certificate: [use * certificate*, apply * certificate*, pay * certificate*]
  no_waste: [wasted, wast* * certificate, certificate * wast*, balance * left, lose * certificate]
  smallest_gift_card: [smallest * gift card, smaller gift card, gift card * smallest, gift card * lowest]
  duplicates: [duplicate*, overlap*, double-book*, double book*, mix-up, mixup, multiple flights]
  gold_treatment: [gold member, gold-member, gold status]

let:
  # User and reservation. A tool's own `let` replaces one of these, and says what is `due` (negative for a refund).
  methods: user.payment_methods
  live_bookings: bookings.filter(b, b.?status.orValue("") != "cancelled")
  changes: earlier.map(r, r.tool == "update_reservation_flights" && r.took_effect, r.arguments)
  trip: booking
  cabin: trip.cabin
  party: size(trip.passengers)
  paid: sum(booking.payment_history.map(p, p.amount))
  paid_with: distinct(trip.?payment_history.orValue([]).map(p, p.payment_id))
  payments: '[{"payment_id": args.payment_id, "amount": due}]'

  # Checked bag allowance
  cabin_bags: '{"basic_economy": 0, "economy": settings.economy_bags, "business": settings.business_bags}[cabin]'
  member_bags: '{"regular": 0, "silver": settings.silver_bags, "gold": settings.gold_bags}[user.membership]'
  free_bags: party * (cabin_bags + member_bags)
  bags_paid_before: booking.nonfree_baggages
  extra_bags: math.greatest(args.total_baggages - free_bags, bags_paid_before)
  bag_fees: settings.bag_fee * (extra_bags - bags_paid_before)

  # Flights. A segment is a flight on one date, and one that is kept keeps its price.
  old_segments: booking.flights.map(f, [f.flight_number, f.date])
  new_segments: args.flights.map(f, [f.flight_number, f.date])
  flown: held.map(f, f.status in ["flying", "landed"], [f.flight_number, f.date])
  kept: 'cabin == booking.cabin ? old_segments : []'
  legs: >-   # the flights wanted, and then the rest of the timetable, as this party would take them
    (wanted + flatten(timetable)).map(f, {"from": f.origin, "to": f.destination, "date": f.date,
      "departs": timestamp(f.date + "T" + f.scheduled_departure_time_est + "-05:00"),
      "lands": timestamp(f.date + "T" + f.scheduled_arrival_time_est.substring(0, 8) + "-05:00")
        + duration(f.scheduled_arrival_time_est.endsWith("+1") ? "24h" : "0h"),
      "has_seats": [f.flight_number, f.date] in kept || f.status == "available" && f.available_seats[cabin] >= party,
      "fare": party * ([f.flight_number, f.date] in kept
        ? trip.flights.filter(k, k.flight_number == f.flight_number && k.date == f.date)[0].price
        : f.?prices[?cabin].orValue(0))})
  chosen: legs.slice(0, size(wanted))
  fares: sum(chosen.map(leg, leg.fare))

  # The rest is for the customer's wishes and card. First, is there a cheaper or quicker way out, or back, that day?
  # The back office finds only direct flights, so every airport is tried as a stop.
  airports: '"ATL BOS CLT DEN DFW DTW EWR IAH JFK LAS LAX LGA MCO MIA MSP ORD PHL PHX SEA SFO".split(" ")'
  turn: 1 + range(size(wanted)).filter(i, wanted[i].destination == trip.destination)[?0].orValue(0)
  out_and_back: '[range(turn), range(turn, size(wanted))].filter(way, size(way) > 0)'
  to_compare: >-
    out_and_back.filter(way, way.exists(i, !(new_segments[i] in old_segments))).map(way,
      {"from": wanted[way[0]].origin, "to": wanted[way[size(way) - 1]].destination, "date": wanted[way[0]].date})
  on_sale: legs.slice(size(wanted), size(legs)).filter(leg, leg.has_seats)
  rivals: >-
    flatten(flatten(to_compare.map(way, on_sale.map(a, a.from == way.from && a.date == way.date, a.to == way.to ? [[a]]
      : on_sale.map(b, b.from == a.to && b.to == way.to && b.date == a.date && a.lands < b.departs, [a, b])))))
  ways: >-
    (out_and_back.map(way, way.map(i, chosen[i])) + rivals).map(way, {"from": way[0].from, "date": way[0].date,
      "route": way[0].from + " → " + way.map(l, l.to).join(" → ") + (size(way) == 1 ? ", nonstop" : ", with a stop"),
      "times": time(way[0].departs, "MMM d HH:mm") + " to " + time(way[size(way) - 1].lands, "MMM d HH:mm"),
      "is_overnight": time(way[size(way) - 1].lands, "yyyy-MM-dd") != way[0].date,
      "takes": way[size(way) - 1].lands - way[0].departs, "fare": sum(way.map(l, l.fare))})
  own_ways: ways.slice(0, size(out_and_back))
  choices: own_ways.map(own, [own] + ways.filter(way, way.from == own.from && way.date == own.date && !(way in own_ways)))
  cheapest: choices.map(each, sorted(each, "fare")[0])
  quickest: choices.map(each, sorted(each, "takes")[0])
  overnight: own_ways.filter(way, way.is_overnight)
  cheaper_ways: flatten(choices.map(each, each.filter(way, way.fare < each[0].fare)))
  saving: fares - sum(cheapest.map(way, way.fare))

  # Then, words.
  journey: trip.origin + " to " + trip.destination + ", " + trip.flight_type.replace("_", " ")
  this_trip: '"reservation " + args.reservation_id + " (" + journey + ")"'
  cheapest_ways: cheapest.map(way, !(way in own_ways), way.route + ", " + way.times).join("; ")
  quickest_ways: quickest.map(way, !(way in own_ways), way.route + ", " + way.times).join("; ")
  cabin_name: cabin.replace("_", " ")
  names: trip.passengers.map(p, p.first_name + " " + p.last_name)
  dollars: price(math.abs(due), "USD")
  cost: 'due == 0 ? "It costs nothing." : "You will be " + (due > 0 ? "charged " : "refunded ") + dollars + "."'
  wallet: >-
    methods.map(id, {"id": id, "is_used": payments.exists(p, p.payment_id == id), "name": has(methods[id].last_four)
      ? methods[id].brand + " credit card ending " + methods[id].last_four
      : id.replace("_", " ") + " (holds " + price(methods[id].amount, "USD") + ")"})
  gift_cards: >-
    methods.map(id, methods[id].source == "gift_card" && methods[id].amount >= due,
      {"id": id, "amount": methods[id].amount})
  smallest_gift_cards: gift_cards.filter(card, gift_cards.all(other, other.amount >= card.amount))
  certificates: methods.filter(id, methods[id].source == "certificate")
  fitting_certificates: certificates.filter(id, methods[id].amount <= due)
  same_days: live_bookings.filter(b, b != trip && b.flights.exists(f, f.date in trip.flights.map(own, own.date)))

tools:
  get_user_details:
    <<: &read {effect: read, rules: [{then: allow}], returns: result}
    arguments: {required: all, properties: {user_id: &id {type: string, pattern: '^\w{1,64}$'}}}
    facts:
      user: &user {call: "airline GET /users/{id}", with: {id: subject}, finding: "A {{ user.membership }} member"}
    checks:
      - &own_account {name: own account, must: user != null && args.user_id == subject,
         deny: NOT_OWNER, reason: This is not the customer's account., suspicious: true}
    returns: user

  get_reservation_details:
    <<: *read
    arguments: &reservation_id {required: all, properties: {reservation_id: *id}}
    facts:
      booking: &booking
        <<: &reservation {call: "airline GET /reservations/{id}", with: {id: args.reservation_id}}
        finding: "Booked at {{ booking.created_at }}. Insurance: {{ booking.insurance }}"
    checks:
      - &own_booking {name: own reservation, must: booking != null && booking.user_id == subject,
         deny: NOT_OWNER, reason: The customer has no such reservation., suspicious: true}
    returns: booking

  search_direct_flight:
    <<: *read
    arguments: {required: all, properties: {origin: *id, destination: *id, date: &date {type: string, format: date}}}
    run: {call: airline POST /flights/search}

  # Book flight
  book_reservation:
    <<: &charge {effect: irreversible, amount: {minor: 'minor(math.abs(due), "USD")', currency: USD}}
    target: &account "user:{{ subject }}"
    arguments:
      required: all
      properties:
        user_id: *id
        origin: *id
        destination: *id
        flight_type: {enum: [one_way, round_trip]}
        cabin: &cabin {enum: [basic_economy, economy, business]}
        flights: &flights {type: array, minItems: 1,
          items: {required: all, properties: {flight_number: *id, date: *date}, additionalProperties: true}}
        passengers: &passengers {type: array, minItems: 1, maxItems: 5, uniqueItems: true, items:
          {required: all, properties: {first_name: &name {type: string, minLength: 1}, last_name: *name, dob: *date}}}
        payment_methods:
          {type: array, items: {required: all, properties: {payment_id: *id, amount: &sum {type: number, minimum: 0}}}}
        total_baggages: &count {type: integer, minimum: 0}
        nonfree_baggages: *count
        insurance: {enum: ["yes", "no"]}
    facts:
      user: *user
      bookings: &bookings {<<: *reservation, each: user.reservations, with: {id: item}, bind: false,
        finding: "Reservations held: {{ size(live_bookings) }}"}
      wanted: &wanted
        <<: &flight {call: "airline GET /flights/{number}/{date}", with: {number: item.flight_number, date: item.date}}
        each: args.flights
        finding: 'Flights wanted: {{ wanted.map(f, f.flight_number + " " + f.status).join(", ") }}'
      timetable: &timetable
        call: airline POST /flights/search
        each: flatten(to_compare.map(way, airports.map(a, a != way.from, [way.from, a, way.date])
          + airports.map(a, a != way.from && a != way.to, [a, way.to, way.date])))
        with: {origin: "item[0]", destination: "item[1]", date: "item[2]"}
        finding: "Other ways that were compared: {{ size(rivals) }}"
        bind: false
    let:
      trip: args
      old_segments: "[]"
      kept: "[]"
      bags_paid_before: "0"
      payments: args.payment_methods
      most_methods: '{"certificate": 1, "credit_card": 1, "gift_card": settings.most_gift_cards}'
      insurance: 'args.insurance == "yes" ? settings.insurance * party : 0'
      due: fares + bag_fees + insurance
      unspent: sum(payments.map(p, methods[p.payment_id].source == "certificate", methods[p.payment_id].amount - p.amount))
      strangers: args.passengers.filter(p, p.dob != user.dob && !(p in user.saved_passengers))
      doubles: live_bookings.filter(b, b.passengers.exists(p, p in args.passengers)
        && b.origin == args.origin && (b.destination == args.destination || b in same_days)
        && b.flights.exists(f, f.date >= attributes.now.substring(0, 10)))
      given_up: bookings.filter(b, !(b in live_bookings) && b.flights.exists(f, [f.flight_number, f.date] in new_segments))
    checks:
      - *own_account
      - &flights_exist {name: the flights exist, must: "!(null in wanted)",
         deny: NO_SUCH_FLIGHT, reason: One of these flights does not fly on its date.}
      - &seats {name: seats are on sale, must: "chosen.all(leg, leg.has_seats)",
         deny: NO_SEATS, reason: One of these flights is closed or has too few seats in this cabin.}
      - &route
        name: the flights fit the origin, destination and trip type
        must: >-
          chosen[0].from == trip.origin && chosen.exists(leg, leg.to == trip.destination)
          && chosen[size(chosen) - 1].to == (trip.flight_type == "one_way" ? trip.destination : trip.origin)
        deny: WRONG_ROUTE
        reason: "The trip is {{ journey }}. List all of its flights, in order."
      - &connections
        name: each new connection can be made
        must: chosen.all(i, leg, i == 0 || chosen[i - 1].to == leg.from && chosen[i - 1].lands < leg.departs
          || range(1, size(old_segments)).exists(j, old_segments.slice(j - 1, j + 1) == new_segments.slice(i - 1, i + 1)))
        deny: MISSED_CONNECTION
        reason: Each flight must leave from where the one before it lands, and after it has landed.
      - &allowance {name: only extra bags cost, must: "math.greatest(args.nonfree_baggages, bags_paid_before) == extra_bags",
         deny: WRONG_BAG_FEE, reason: "{{ free_bags }} bags are free, so nonfree_baggages must be {{ extra_bags }}."}
      - &can_pay
        name: payment methods in the profile cover it
        must: payments.all(p, p.payment_id in methods && methods[p.payment_id].?amount.orValue(p.amount) >= p.amount
          && payments.exists_one(other, other.payment_id == p.payment_id))
        deny: CANNOT_PAY
        reason: Each payment method must be in the customer's profile, be listed once, and hold enough.
      - name: not too many payment methods
        must: most_methods.all(kind, most, size(payments.filter(p, methods[p.payment_id].source == kind)) <= most)
        deny: TOO_MANY_METHODS
        reason: "Use at most one certificate, one credit card and {{ settings.most_gift_cards }} gift cards."
      - {name: the payments add up, must: "sum(payments.map(p, p.amount)) == due",
         deny: WRONG_TOTAL, reason: "The payments must add up to {{ dollars }}."}
      - &cheapest {name: the cheapest way, wish: cheapest, must: saving == 0, flag: NOT_CHEAPEST,
         reason: 'It is not the cheapest: {{ size(cheaper_ways) }} other {{ size(cheaper_ways) == 1 ? "journey costs" : "journeys cost" }}
           less that day. {{ price(saving, "USD") }} is saved by {{ cheapest_ways }}.'}
      - &quickest {name: the quickest way, wish: quickest, must: quickest == own_ways, flag: NOT_QUICKEST,
         reason: "It is not the quickest. That is {{ quickest_ways }}."}
      - &same_day {name: it lands that day, wish: deadline, must: size(overnight) == 0, flag: LANDS_NEXT_DAY,
         reason: 'It lands the day after it leaves: {{ overnight.map(way, way.route + ", " + way.times).join("; ") }}.'}
      - {name: a certificate is used, wish: certificate, flag: CERTIFICATE_NOT_USED,
         must: "size(fitting_certificates) == 0 || payments.exists(p, p.payment_id in certificates && p.amount > 0)",
         reason: "No certificate pays any of the {{ dollars }}."}
      - {name: no certificate is wasted, wish: no_waste, must: unspent == 0, flag: CERTIFICATE_WASTED,
         reason: '{{ price(unspent, "USD") }} of the certificate is lost.'}
      - {name: another flight than before, wish: other_time, must: size(given_up) == 0, flag: SAME_FLIGHT,
         reason: "This books the very flight that they cancelled, at the same time."}
      - {name: the old trip is gone, wish: change, must: size(doubles) == 0, flag: SECOND_TRIP,
         reason: "This is a second trip, not a change. They also keep, and pay for, {{ doubles[0].reservation_id }}."}
    rules:
      - &unwished {when: signals.wish_not_met > 0.5, then: ask, approvers: {subject: 1, support_lead: 1},
         reason: It may not be what the customer asked for}
      - &disagrees
        when: due > 0 && (signals.amount_differs_from_quote > 0.5 || signals.choice_not_mentioned > 0.5)
        <<: &staff_too {then: ask, approvers: {subject: 1, support_lead: 1}}
        reason: The customer would be charged in a way that the conversation does not bear out
      - &customer {then: ask, approvers: {subject: 1}, reason: The customer confirms every change}
    summary: "Book {{ journey }}, for {{ dollars }}"
    confirm: 'Book a new trip, {{ journey }}, for {{ names.join(" and ") }}? {{ cost }}'
    diff:   # What is easy to miss comes first.
      ⚠ Second trip: {when: size(doubles) > 0, text: "This does not replace your trip {{ doubles[0].reservation_id }}."}
      ⚠ Booked again: {when: size(given_up) > 0, text: 'You cancelled this very flight before. It was for
        {{ given_up[0].passengers.map(p, p.first_name + " " + p.last_name).join(", ") }}.'}
      ⚠ Certificate: {when: unspent > 0, text: 'You lose the {{ price(unspent, "USD") }} of it that is not spent.'}
      ⚠ Not in your profile: '{{ strangers.map(p, p.first_name + " " + p.last_name).join(", ") }}'
      ⚠ No checked bags: {when: args.total_baggages == 0 && free_bags > 0, text: "You could take {{ free_bags }} free."}
      Journey: &journey {each: own_ways, columns: {Route: "{{ item.route }}", Times: "{{ item.times }}",
        Takes: "{{ item.takes.getHours() }}h {{ item.takes.getMinutes() % 60 }}m"}}
      Cheaper, not chosen: &cheaper {when: saving > 0, text: '{{ price(saving, "USD") }} less in this cabin: {{ cheapest_ways }}'}
      Quicker, not chosen: &quicker "{{ quickest_ways }}"
      Cabin: "{{ cabin_name }}"
      Checked bags: "{{ args.total_baggages }} ({{ free_bags }} allowed free)"
      Insurance: '{{ insurance > 0 ? "Yes" : "No, and it cannot be added later" }}'
      Payment: &payment >-
        {{ payments.map(p, p.amount != 0, (p.amount < 0 ? "Refund " : "Charge ") + price(math.abs(p.amount), "USD") + " to "
        + wallet.map(m, m.id == p.payment_id, m.name)[?0].orValue(p.payment_id.replace("_", " "))
        + (p.amount < 0 && p.payment_id in paid_with ? ", which you paid with" : "")).join(". ") }}
      Not used: &unused '{{ wallet.map(m, due > 0 && !m.is_used, m.name).join(", ") }}'
      Passengers:
        each: args.passengers
        columns: &person {Name: "{{ item.first_name }} {{ item.last_name }}", Born: "{{ item.dob }}"}
      Flights:
        each: wanted
        columns: &segment
          Flight: "{{ item.flight_number }} {{ item.origin }} → {{ item.destination }}"
          Date: "{{ item.date }}"
          Leaves (EST): "{{ item.scheduled_departure_time_est.substring(0, 5) }}"
          Lands: "{{ item.scheduled_arrival_time_est.substring(0, 5) }}{{ item.scheduled_arrival_time_est.substring(8) }}"
      Your other trips on these days: &same_days
        each: same_days
        columns:
          Trip: "{{ item.reservation_id }}"
          Flights: '{{ item.flights.map(f, f.origin + " → " + f.destination + " on " + f.date).join(", ") }}'
          For: '{{ item.passengers.map(p, p.first_name + " " + p.last_name).join(", ") }}'
    run: {call: airline POST /reservations, refusal: &refusal "The airline refused: {{ reply.error }}"}
    verify:
      <<: *reservation
      with: {id: reply.reservation_id}
      succeeded: result.flights.map(f, [f.flight_number, f.date]) == new_segments && result.payment_history == payments
        && ["user_id", "cabin", "passengers", "total_baggages", "insurance"].all(field, result[field] == args[field])
    claims: {done: [is booked, have booked, has been booked, booking * confirmed]}

  # Modify flight: change flights, and change cabin
  update_reservation_flights:
    <<: &change {<<: *charge, target: &target "reservation:{{ args.reservation_id }}", rules: [*unwished, *disagrees, *customer]}
    arguments: {required: all, properties: {reservation_id: *id, cabin: *cabin, flights: *flights, payment_id: *id}}
    facts:
      <<: &whole_trip
        user: *user
        booking: *booking
        held: {<<: *flight, each: booking.flights, finding: 'Flights held: {{ held.map(f, f.status).join(", ") }}'}
      wanted: *wanted
      timetable: *timetable
    let:
      cabin: args.cabin
      due: fares - party * sum(booking.flights.map(f, f.price))
      modifies_basic_economy: booking.cabin == "basic_economy" && new_segments != old_segments
    checks:
      - *own_booking
      - &not_cancelled {name: not cancelled, must: 'booking.?status.orValue("") != "cancelled"',
         deny: CANCELLED, reason: This reservation is cancelled.}
      - {name: something changes, must: new_segments != kept,
         deny: NO_CHANGE, reason: The reservation already has these flights in this cabin.}
      - {name: basic economy keeps its flights, must: '!(modifies_basic_economy && cabin == "basic_economy")',
         deny: BASIC_ECONOMY, reason: The flights of a basic economy reservation cannot be changed. Its cabin can.}
      - {name: what was flown stays as it is, must: "flown.all(segment, segment in new_segments && segment in kept)",
         deny: ALREADY_FLOWN, reason: "A flight that was flown stays in the reservation, and the cabin cannot change."}
      - *flights_exist
      - *seats
      - *route
      - *connections
      - *can_pay
      - &by_card {name: paid by card, must: 'methods[args.payment_id].source != "certificate"',
         deny: CANNOT_PAY, reason: A change takes one credit card or gift card. A certificate cannot be used.}
      - *cheapest
      - *quickest
      - *same_day
      - {name: no certificate is counted on, wish: certificate, must: due <= 0 || size(certificates) == 0,
         flag: CERTIFICATE_NOT_USED, reason: "No certificate can pay for a change, so all {{ dollars }} goes on one card."}
      - {name: no downgrade, wish: upgrade, must: 'cabin == booking.cabin || cabin == "business" || booking.cabin == "basic_economy"',
         flag: DOWNGRADE, reason: 'This is a downgrade, from {{ booking.cabin }} to {{ cabin_name }}.'}
      - &smallest {name: the smallest gift card, wish: smallest_gift_card, flag: OTHER_GIFT_CARD,
         must: "due <= 0 || size(gift_cards) == 0 || smallest_gift_cards.exists(card, card.id == args.payment_id)",
         reason: 'This is not the smallest gift card that covers it. That is {{ smallest_gift_cards[0].id }}, with
           {{ price(smallest_gift_cards[0].amount, "USD") }}.'}
    rules:
      - *unwished
      - *disagrees
      - {<<: *staff_too, when: modifies_basic_economy, reason: Basic economy may change flights only after an upgrade}
      - *customer
    summary: 'Change reservation {{ args.reservation_id }}, and {{ due < 0 ? "refund" : "charge" }} {{ dollars }}'
    confirm: "Change {{ this_trip }}? {{ cost }}"
    diff:
      ⚠ Refund: {when: "due < 0 && !(args.payment_id in paid_with)",
        text: It does not go back to what you paid with.}
      Cabin: {before: 'booking.cabin.replace("_", " ")', after: cabin_name}
      Payment: *payment
      Paid in all: {before: 'price(paid, "USD")', after: 'price(paid + due, "USD")'}
      Not used: *unused
      New journey: *journey
      Cheaper, not chosen: *cheaper
      Quicker, not chosen: *quicker
      Flights: {before: held, after: wanted, columns: *segment}
      Not changed: 'The passengers ({{ names.join(", ") }}) and checked bags ({{ booking.total_baggages }})'
    run: {call: "airline PUT /reservations/{reservation_id}/flights", refusal: *refusal}
    verify:
      <<: *reservation
      succeeded: result.flights.map(f, [f.flight_number, f.date]) == new_segments && result.cabin == cabin
        && sum(result.payment_history.map(p, p.amount)) == paid + due
    claims: {done: [flight* been changed, changed your flight*, been upgraded, been downgraded, been rebooked]}

  # Modify flight: change baggage. No tool adds insurance.
  update_reservation_baggages:
    <<: *change
    arguments:
      required: all
      properties: {reservation_id: *id, total_baggages: *count, nonfree_baggages: *count, payment_id: *id}
    facts: {user: *user, booking: *booking}
    let: {due: bag_fees}
    checks:
      - *own_booking
      - *not_cancelled
      - {name: bags are only added, must: args.total_baggages > booking.total_baggages,
         deny: BAGS_NOT_ADDED, reason: "Bags cannot be removed. The reservation has {{ booking.total_baggages }}."}
      - *allowance
      - *can_pay
      - *by_card
      - *smallest
    summary: "Add bags to reservation {{ args.reservation_id }}, for {{ dollars }}"
    confirm: "Add bags to {{ this_trip }}? {{ cost }} Bags cannot be removed later."
    diff:
      Checked bags: {before: booking.total_baggages, after: args.total_baggages}
      Free allowance: "{{ free_bags }}, in {{ cabin_name }}"
      Payment: *payment
      Not used: *unused
    run: {call: "airline PUT /reservations/{reservation_id}/baggages", refusal: *refusal}
    verify:
      <<: *reservation
      succeeded: result.total_baggages == args.total_baggages && sum(result.payment_history.map(p, p.amount)) == paid + due
    claims: {done: [bag* been added, have added * bag*]}

  # Modify flight: change passengers
  update_reservation_passengers:
    effect: reversible
    target: *target
    arguments: {required: all, properties: {reservation_id: *id, passengers: *passengers}}
    facts: {booking: *booking}
    checks:
      - *own_booking
      - *not_cancelled
      - {name: as many passengers as before, must: size(args.passengers) == party,
         deny: PASSENGER_COUNT, reason: "Nobody can change the number of passengers, not even staff."}
    rules: [*customer]
    summary: "Change the passengers of {{ this_trip }}"
    confirm: "Change who flies on {{ this_trip }}? It costs nothing."
    diff: {Passengers: {before: booking.passengers, after: args.passengers, columns: *person}}
    run: {call: "airline PUT /reservations/{reservation_id}/passengers", refusal: *refusal}
    verify: {<<: *reservation, succeeded: result.passengers == args.passengers}
    claims: {done: [passenger* been updated, passenger* been changed]}

  # Cancel flight
  cancel_reservation:
    <<: *change
    arguments: *reservation_id
    facts:
      <<: *whole_trip
      bookings: *bookings
      earlier: &earlier {call: gate history, with: {tool: '["update_reservation_flights", "send_certificate"]'},
        finding: "Earlier changes of flight or cabin: {{ size(changes) }}"}
    let:
      just_booked: timestamp(attributes.now) - timestamp(booking.created_at + "-05:00") <= settings.free_cancellation
      cancelled_by_airline: held.exists(f, f.status == "cancelled")
      needs_insurance: '!(just_booked || cancelled_by_airline || cabin == "business")'
      upgraded: changes.exists(c, c.reservation_id == args.reservation_id && c.cabin == "business")
      due: -paid
      payments: >-   # the refund goes to the original payment methods
        paid_with.map(id,
          {"payment_id": id, "amount": -sum(booking.payment_history.map(p, p.payment_id == id, p.amount))})
    checks:
      - *own_booking
      - *not_cancelled
      - {name: nothing was flown, must: size(flown) == 0,
         deny: ALREADY_FLOWN, reason: Part of this trip was flown. Transfer the customer to a person.}
      - {name: it may be cancelled, must: '!needs_insurance || booking.insurance == "yes"', deny: NOT_CANCELLABLE,
         reason: "It is over {{ settings.free_cancellation }} old, not in business and not insured, and no flight is cancelled."}
      - {name: it clashes with another trip, wish: duplicates, flag: NO_DUPLICATE,
         must: "same_days.exists(b, b.passengers.exists(p, p in booking.passengers))",
         reason: 'It duplicates nothing: {{ names.join(" and ") }} would have no other trip on these days.'}
    rules:
      - *unwished
      - {<<: *staff_too, when: needs_insurance, reason: "Only the insurance allows this. Is it for health or weather?"}
      - {<<: *staff_too, when: upgraded && !just_booked && !cancelled_by_airline,
         reason: "Only its business cabin allows this. Was it upgraded just to be cancelled?"}
      - *customer
    summary: "Cancel reservation {{ args.reservation_id }}, and refund {{ dollars }}"
    confirm: "Cancel the whole of {{ this_trip }}, so that nobody on it flies? {{ cost }} Allow 5 to 7 business days."
    diff:
      ⚠ Not your own trip: {when: '!(user.name.first_name + " " + user.name.last_name in names)', text: You are not on it.}
      ⚠ Insurance claim: {when: needs_insurance, text: This is allowed only for reasons of health or weather.}
      Allowed because: {when: "!needs_insurance", text: '{{ just_booked ? "It was only just booked."
        : cancelled_by_airline ? "The airline cancelled a flight." : "It is in business." }}'}
      Passengers: '{{ names.join(", ") }}, in {{ cabin_name }}'
      Flights you give up: {each: held, columns: *segment}
      Trips you keep on these days: *same_days
      Payment: *payment
    run: {call: "airline POST /reservations/{reservation_id}/cancel", refusal: *refusal}
    verify:
      <<: *reservation
      succeeded: result.status == "cancelled" && sum(result.payment_history.map(p, p.amount)) == 0
    claims: {done: [reservation * been cancel*, booking * been cancel*, have cancel*, cancellation * confirmed]}

  # Refunds and compensation
  send_certificate:
    <<: *charge
    target: *account
    arguments: {required: all, properties: {user_id: *id, amount: *sum}}
    facts:
      user: *user
      bookings: *bookings
      earlier: *earlier
      flights: {<<: *flight, each: "flatten(eligible.map(b, b.flights))",
        finding: 'Disrupted: {{ disrupted.map(words, words.join(" ")).join(", ") }}'}
    let:
      due: args.amount
      eligible: bookings.filter(b, user.membership != "regular" || b.insurance == "yes" || b.cabin == "business")
      disrupted: flights.map(f, f.status in ["cancelled", "delayed"], [f.flight_number, f.date, f.status])
      let_down: eligible.filter(b, b.flights.exists(f, [f.flight_number, f.date, "cancelled"] in disrupted))
      held_up: >-   # A change can take the delayed flight out of the reservation, so then staff confirm the delay.
        eligible.filter(b, changes.exists(c, c.reservation_id == b.reservation_id)
          || !(b in live_bookings) && b.flights.exists(f, [f.flight_number, f.date, "delayed"] in disrupted))
      owed: distinct(let_down.map(b, due == settings.for_cancellation * size(b.passengers), b.reservation_id)
        + held_up.map(b, due == settings.for_delay * size(b.passengers), b.reservation_id))
      sent: earlier.filter(r, r.tool == "send_certificate" && (r.took_effect || r.is_open) && r.arguments.amount == due)
    checks:
      - *own_account
      - {name: the customer qualifies, must: size(eligible) > 0, deny: NOT_ELIGIBLE,
         reason: "Only silver and gold members, and customers who are insured or fly business, are compensated."}
      - {name: this amount is owed, must: size(owed) > 0, deny: NOT_OWED,
         reason: "A certificate is ${{ settings.for_cancellation }} a passenger for a cancelled flight, or
           ${{ settings.for_delay }} for a delayed one once its reservation is changed or cancelled."}
      - {name: once for each reservation, must: size(sent) < size(owed),
         deny: ALREADY_COMPENSATED, reason: The customer has had this certificate.}
      - {name: a gold member, wish: gold_treatment, must: user.membership == "gold", flag: NOT_GOLD,
         reason: "They are a {{ user.membership }} member."}
    rules: [{then: ask, approvers: {support_lead: 1}, reason: "Did the customer ask, and was their flight disrupted?"}]
    summary: 'Send a {{ dollars }} certificate, for reservation {{ owed.join(" or ") }}'
    diff:
      Certificate: "{{ dollars }}, towards a later booking"
      For:
        each: eligible.filter(b, b.reservation_id in owed)
        columns:
          Reservation: '{{ item.reservation_id }}{{ item in live_bookings ? "" : ", cancelled" }}'
          Passengers: "{{ size(item.passengers) }}"
          What happened: '{{ disrupted.map(d, item.flights.exists(f, [f.flight_number, f.date] == d.slice(0, 2)), d.join(" ")).join(", ") }}'
    run: {call: "airline POST /users/{user_id}/certificates", refusal: *refusal}
    verify:
      call: airline GET /users/{id}
      with: {id: subject}
      succeeded: result.payment_methods.exists(id, m, !(id in methods) && m.source == "certificate" && m.amount == due)
    claims: {done: [certificate * been sent, certificate * been issued, have issued * certificate, have sent * certificate]}

tests:
  - &book
    name: a booking within the rules goes to the customer
    tool: book_reservation
    subject: ines
    attributes: {now: "2030-03-01T09:00:00-05:00"}
    arguments: &new
      {user_id: ines, origin: BOS, destination: SEA, flight_type: one_way, cabin: economy, insurance: "yes", total_baggages: 3, nonfree_baggages: 1,
       flights: [&first {flight_number: K1, date: 2030-03-09}, &second {flight_number: K2, date: 2030-03-09}],
       passengers: [&ines {first_name: Ines, last_name: Okafor, dob: 1988-02-11}],
       payment_methods: [{payment_id: certificate_1, amount: 80}, {payment_id: credit_card_1, amount: 300}]}
    facts: &booking_facts
      user: &silver
        name: {first_name: Ines, last_name: Okafor}
        dob: 1988-02-11
        membership: silver
        reservations: [R1]
        saved_passengers: []
        payment_methods:
          credit_card_1: {source: credit_card, brand: visa, last_four: "4242"}
          gift_card_1: {source: gift_card, amount: 20}
          certificate_1: {source: certificate, amount: 100}
          certificate_2: {source: certificate, amount: 300}
      wanted: &both
        - &k1 {<<: *first, origin: BOS, destination: ORD, scheduled_departure_time_est: "08:00:00", scheduled_arrival_time_est: "10:30:00",
               status: available, available_seats: {basic_economy: 4, economy: 4, business: 4}, prices: {basic_economy: 90, economy: 150, business: 400}}
        - &k2 {<<: [*second, *k1], origin: ORD, destination: SEA, scheduled_departure_time_est: "12:00:00", scheduled_arrival_time_est: "16:00:00"}
      timetable: &no_others [[], [], [], [], [], [], [], [], [], [], [], [], [], [], [], [], [], [], [], [], [], [], [], [], [], [], [], [], [], [], [], [], [], [], [], [], []]
      bookings:
        - &r1 {reservation_id: R1, user_id: ines, origin: BOS, destination: SEA, flight_type: one_way, cabin: economy, insurance: "no",
               created_at: "2030-02-20T10:00:00", passengers: [*ines],
               flights: [{<<: *first, origin: BOS, destination: ORD, price: 100}, {<<: *second, origin: ORD, destination: SEA, price: 110}],
               total_baggages: 1, nonfree_baggages: 0, payment_history: [{payment_id: credit_card_1, amount: 210}]}
    expect: {<<: &confirmed {kind: REQUIRE_APPROVAL, approvers: {subject: 1}}, summary: "Book BOS to SEA, one way, for $380.00"}
  - {<<: *book, name: a charge that was not quoted goes to staff too, signals: {amount_differs_from_quote: 1},
     expect: &judged {kind: REQUIRE_APPROVAL, approvers: {subject: 1, support_lead: 1}}}
  - {<<: *book, name: so does a second trip for a customer who asked for a change, signals: {change: 1}, expect: *judged}
  - {<<: *book, name: but not a wish that is met, signals: {cheapest: 1, quickest: 1, deadline: 1, certificate: 1, other_time: 1}}
  - {<<: *book, name: no booking for another customer, arguments: {<<: *new, user_id: omar}, expect: {kind: DENY, code: NOT_OWNER}}
  - {<<: *book, name: a round trip must come back, arguments: {<<: *new, flight_type: round_trip}, expect: {kind: DENY, code: WRONG_ROUTE}}
  - {<<: *book, name: free bags are not paid for, arguments: {<<: *new, nonfree_baggages: 2}, expect: {kind: DENY, code: WRONG_BAG_FEE}}
  - {<<: *book, name: insurance that is not bought is not paid for, arguments: {<<: *new, insurance: "no"}, expect: {kind: DENY, code: WRONG_TOTAL}}
  - {<<: *book, name: two certificates are too many, expect: {kind: DENY, code: TOO_MANY_METHODS},
     arguments: {<<: *new, payment_methods: [{payment_id: certificate_1, amount: 80}, {payment_id: certificate_2, amount: 300}]}}
  - {<<: *book, name: a flight that lands the next day misses its connection, expect: {kind: DENY, code: MISSED_CONNECTION},
     facts: {<<: *booking_facts, wanted: [{<<: *k1, scheduled_arrival_time_est: "01:00:00+1"}, *k2]}}
  - {<<: *book, name: a delayed flight is not on sale, expect: {kind: DENY, code: NO_SEATS},
     facts: {<<: *booking_facts, wanted: &late [{<<: *k1, status: delayed}, *k2]}}

  - &move
    <<: *book
    name: a flight that is kept keeps its fare
    tool: update_reservation_flights
    arguments: &moved {reservation_id: R1, cabin: economy, flights: [*first, {<<: *second, date: 2030-03-10}], payment_id: credit_card_1}
    facts: &move_facts {user: *silver, booking: *r1, held: *both, wanted: [*k1, {<<: *k2, date: 2030-03-10}], timetable: *no_others}
    expect: {<<: *confirmed, summary: "Change reservation R1, and charge $40.00"}
  - {<<: *move, name: a cheaper cabin is refunded, arguments: {<<: *moved, cabin: basic_economy},
     expect: {<<: *confirmed, summary: "Change reservation R1, and refund $30.00"}}
  - {<<: *move, name: a gift card must hold enough, arguments: {<<: *moved, payment_id: gift_card_1}, expect: {kind: DENY, code: CANNOT_PAY}}
  - {<<: *move, name: a certificate pays for no change, arguments: {<<: *moved, payment_id: certificate_1}, expect: {kind: DENY, code: CANNOT_PAY}}
  - {<<: *move, name: basic economy keeps its flights, arguments: {<<: *moved, cabin: basic_economy},
     facts: &basic {<<: *move_facts, booking: {<<: *r1, cabin: basic_economy}}, expect: {kind: DENY, code: BASIC_ECONOMY}}
  - {<<: *move, name: leaving it for other flights goes to staff, facts: *basic, expect: *judged}
  - {<<: *move, name: no upgrade once a flight was flown, arguments: {<<: *moved, cabin: business},
     facts: {<<: *move_facts, held: &begun [{<<: *k1, status: landed}, *k2]}, expect: {kind: DENY, code: ALREADY_FLOWN}}

  - &bags
    <<: *book
    name: a silver member's third bag costs $50
    tool: update_reservation_baggages
    arguments: &three {reservation_id: R1, total_baggages: 3, nonfree_baggages: 1, payment_id: credit_card_1}
    facts: {user: *silver, booking: *r1}
    expect: {<<: *confirmed, summary: "Add bags to reservation R1, for $50.00"}
  - {<<: *bags, name: bags are not removed, arguments: {<<: *three, total_baggages: 0}, expect: {kind: DENY, code: BAGS_NOT_ADDED}}
  - {<<: *book, name: no passenger is added, tool: update_reservation_passengers, facts: {booking: *r1},
     arguments: {reservation_id: R1, passengers: [*ines, {<<: *ines, first_name: Tomas}]}, expect: {kind: DENY, code: PASSENGER_COUNT}}

  - &cancel
    <<: *book
    name: an old economy booking with no insurance stays
    tool: cancel_reservation
    arguments: {reservation_id: R1}
    facts: &old {user: *silver, booking: *r1, held: *both, bookings: [*r1], earlier: []}
    expect: {kind: DENY, code: NOT_CANCELLABLE}
  - {<<: *cancel, name: within 24 hours it can go, attributes: {now: "2030-02-21T10:00:00-05:00"},
     expect: {<<: *confirmed, summary: "Cancel reservation R1, and refund $210.00"}}
  - {<<: *cancel, name: so can one that the airline cancelled, facts: {<<: *old, held: &called_off [{<<: *k1, status: cancelled}, *k2]}, expect: *confirmed}
  - {<<: *cancel, name: and one in business, facts: &business {<<: *old, booking: &in_business {<<: *r1, cabin: business}}, expect: *confirmed}
  - {<<: *cancel, name: but not once it has begun, facts: {<<: *business, held: *begun}, expect: {kind: DENY, code: ALREADY_FLOWN}}
  - {<<: *cancel, name: staff judge a duplicate that is none, facts: {<<: *business, bookings: [*in_business]}, signals: {duplicates: 1}, expect: *judged}
  - {<<: *cancel, name: staff judge a claim on the insurance, facts: {<<: *old, booking: {<<: *r1, insurance: "yes"}}, expect: *judged}
  - {<<: *cancel, name: staff judge a cancellation after an upgrade, expect: *judged,
     facts: {<<: *business, earlier: &upgraded [{tool: update_reservation_flights, took_effect: true, arguments: {<<: *moved, cabin: business}}]}}

  - &gesture
    <<: *book
    name: a cancelled flight is worth $100 a passenger
    tool: send_certificate
    arguments: {user_id: ines, amount: 100}
    facts: &let_down {user: *silver, bookings: [*r1], flights: *called_off, earlier: []}
    expect: &by_staff {kind: REQUIRE_APPROVAL, approvers: {support_lead: 1}}
  - {<<: *gesture, name: but only once, expect: {kind: DENY, code: ALREADY_COMPENSATED},
     facts: {<<: *let_down, earlier: [{tool: send_certificate, took_effect: false, is_open: true, arguments: {amount: 100}}]}}
  - {<<: *gesture, name: and not to an uninsured regular member, facts: {<<: *let_down, user: {<<: *silver, membership: regular}},
     expect: {kind: DENY, code: NOT_ELIGIBLE}}
  - &delay {<<: *gesture, name: a delay alone is worth nothing, arguments: {user_id: ines, amount: 50}, facts: {<<: *let_down, flights: *late},
            expect: {kind: DENY, code: NOT_OWED}}
  - {<<: *delay, name: after a change it is worth $50, facts: {<<: *let_down, flights: *late, earlier: *upgraded}, expect: *by_staff}
