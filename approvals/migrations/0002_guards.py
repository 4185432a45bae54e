from django.db import migrations

GUARDS = """
CREATE FUNCTION approvals_check_transition() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.state = ANY (CASE OLD.state
        WHEN 'WAITING_FOR_APPROVAL' THEN '{APPROVED,REJECTED,EXPIRED,SUPERSEDED,CANCELLED,RECONCILING}'
        WHEN 'APPROVED' THEN '{EXECUTING,EXPIRED,SUPERSEDED,CANCELLED,RECONCILING}'
        WHEN 'EXECUTING' THEN '{VERIFIED,EXECUTED,FAILED,RECONCILING}'
        WHEN 'RECONCILING' THEN '{VERIFIED,EXECUTED,FAILED,EXECUTING}'
        WHEN 'VERIFIED' THEN '{FAILED}'
        WHEN 'EXECUTED' THEN '{VERIFIED,FAILED}'
        WHEN 'FAILED' THEN '{VERIFIED,EXECUTED}'
        ELSE '{}'::text[] END)
    THEN
        RETURN NEW;
    END IF;
    RAISE EXCEPTION 'a request cannot go from % to %', OLD.state, NEW.state
        USING ERRCODE = 'check_violation', CONSTRAINT = 'legal_transition';
END $$;

CREATE TRIGGER legal_transition BEFORE UPDATE OF state ON approvals_request
    FOR EACH ROW WHEN (OLD.state <> NEW.state) EXECUTE FUNCTION approvals_check_transition();

CREATE FUNCTION approvals_refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '%', TG_ARGV[0] USING ERRCODE = 'check_violation', CONSTRAINT = TG_NAME;
END $$;

CREATE TRIGGER legal_start BEFORE INSERT ON approvals_request FOR EACH ROW
    WHEN (NOT (NEW.state = 'BLOCKED'
            OR NEW.state = 'WAITING_FOR_APPROVAL' AND NEW.verdict = 'REQUIRE_APPROVAL'
            OR NEW.state = 'APPROVED' AND NEW.verdict = 'ALLOW'
            OR NEW.state = 'EXECUTED' AND NEW.verdict = 'ALLOW' AND NEW.risk_tier = 0))
    EXECUTE FUNCTION approvals_refuse('a request cannot start in that state');

CREATE TRIGGER action_is_fixed
    BEFORE UPDATE OF id, created_at, agent_id, policy_version_id, predecessor_id, undo_of_id, tool, trace_id, effect,
        run_by_agent, lane, risk_tier, verdict, code, rule, amount_minor, currency, probation, canary, action_hash
    ON approvals_request EXECUTE FUNCTION approvals_refuse('a stored action cannot be changed');

-- Erasure is the one change to a payload: all of it, once nothing more will happen to the request.
CREATE TRIGGER payload_is_fixed
    BEFORE UPDATE OF subject, task_id, target, summary, parties, fingerprint, ordinal, action_text, proposal_text,
        assessment_text, erased_at
    ON approvals_request FOR EACH ROW
    WHEN ((NEW.erased_at IS NOT NULL AND NEW.due_at IS NULL
           AND NEW.state NOT IN ('WAITING_FOR_APPROVAL', 'APPROVED', 'EXECUTING', 'RECONCILING')
           AND (NEW.subject, NEW.summary, NEW.parties) = ('', '', '{}')
           AND (NEW.action_text, NEW.proposal_text, NEW.assessment_text) = ('{}', '{}', '{}')
           AND NEW.task_id IS NULL AND NEW.target IS NULL AND NEW.ordinal IS NULL) IS NOT TRUE)
    EXECUTE FUNCTION approvals_refuse('a stored action cannot be changed');

CREATE TRIGGER requests_are_kept BEFORE DELETE OR TRUNCATE ON approvals_request
    EXECUTE FUNCTION approvals_refuse('a request cannot be deleted');

CREATE TRIGGER votes_are_fixed
    BEFORE DELETE OR TRUNCATE OR UPDATE OF id, request_id, voter_id, decision, action_hash, authority, reason_code, at
    ON approvals_vote EXECUTE FUNCTION approvals_refuse('a vote cannot be changed');

CREATE TRIGGER a_note_can_only_be_erased BEFORE UPDATE OF note ON approvals_vote FOR EACH ROW WHEN (NEW.note <> '')
    EXECUTE FUNCTION approvals_refuse('a vote cannot be changed');

CREATE TRIGGER new_epoch AFTER INSERT OR UPDATE OR DELETE ON approvals_delegation EXECUTE FUNCTION audit_new_epoch();
CREATE TRIGGER new_epoch AFTER INSERT OR UPDATE OR DELETE ON approvals_stop EXECUTE FUNCTION audit_new_epoch();
CREATE TRIGGER new_epoch AFTER INSERT OR UPDATE OR DELETE ON approvals_teamlimit EXECUTE FUNCTION audit_new_epoch();
"""

# One call, so that no lock is held while Python runs. Locks are taken in this order: request, caps, chain.
COMMIT = """
CREATE FUNCTION approvals_commit(change jsonb) RETURNS void LANGUAGE plpgsql
-- Each statement is planned once, and must keep to its index even if the table was empty then.
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
DECLARE
    r approvals_request;
    part jsonb;
    now_used bigint;
BEGIN
    IF change ? 'set' THEN
        SELECT * INTO r FROM approvals_request WHERE id = (change ->> 'id')::uuid FOR NO KEY UPDATE;
        IF r.revision IS DISTINCT FROM (change ->> 'revision')::int THEN
            RAISE EXCEPTION 'the request has changed' USING ERRCODE = 'check_violation', CONSTRAINT = 'same_revision';
        END IF;
        r := jsonb_populate_record(r, change -> 'set');
        UPDATE approvals_request SET
            revision = r.revision + 1, state = r.state, changed_at = r.changed_at, decided_at = r.decided_at,
            expires_at = r.expires_at, remind_at = r.remind_at, escalate_at = r.escalate_at, escalated = r.escalated,
            due_at = r.due_at, roles = r.roles, open_roles = r.open_roles, holds_target = r.holds_target,
            successor_id = r.successor_id, question = r.question, outcome = r.outcome,
            reservations_text = r.reservations_text, execution_text = r.execution_text,
            rejection_text = r.rejection_text, result_text = r.result_text
        WHERE id = r.id;
    END IF;

    IF change ? 'vote' THEN
        part := change -> 'vote';
        INSERT INTO approvals_vote (request_id, action_hash, voter_id, decision, authority, reason_code, note, at)
        VALUES (r.id, r.action_hash, (part ->> 'voter_id')::bigint, part ->> 'decision', part -> 'authority',
                part ->> 'reason_code', part ->> 'note', (part ->> 'at')::timestamptz);
    END IF;

    IF change ? 'new' THEN
        r := jsonb_populate_record(NULL::approvals_request, change -> 'new');
        INSERT INTO approvals_request VALUES (r.*);
        INSERT INTO approvals_term (term, request_id) SELECT jsonb_array_elements_text(change -> 'terms'), r.id;
    END IF;

    IF change ? 'key' THEN
        INSERT INTO approvals_proposalkey SELECT * FROM jsonb_populate_record(NULL::approvals_proposalkey, change -> 'key');
    END IF;

    IF change ? 'caps' THEN
        FOR part IN SELECT jsonb_array_elements(change -> 'caps') LOOP
            INSERT INTO approvals_capcounter AS c (counter, day, cap, currency, "limit", used)
            VALUES (part ->> 'counter', (part ->> 'day')::date, part ->> 'cap', part ->> 'currency',
                    (part ->> 'limit')::bigint, greatest((part ->> 'units')::bigint, 0))
            ON CONFLICT (counter, day) DO UPDATE SET used = c.used + (part ->> 'units')::bigint, "limit" = excluded."limit"
            RETURNING used INTO now_used;
            IF (part -> 'must_fit')::boolean AND now_used > (part ->> 'limit')::bigint THEN
                RAISE EXCEPTION 'the cap is full' USING ERRCODE = 'check_violation', CONSTRAINT = 'room_in_cap';
            END IF;
        END LOOP;
    END IF;

    IF change ? 'entries' THEN
        PERFORM audit_append(change -> 'entries');
    END IF;

    -- These come after the last lock, so nothing that they test can change before the commit.
    IF change ? 'epoch' THEN
        IF (change ->> 'epoch')::bigint <> (SELECT value FROM audit_epoch) THEN
            RAISE EXCEPTION 'authority has changed' USING ERRCODE = 'check_violation', CONSTRAINT = 'same_epoch';
        END IF;
    END IF;
    IF gate_now() >= (change ->> 'before')::timestamptz THEN
        RAISE EXCEPTION 'time has run out' USING ERRCODE = 'check_violation', CONSTRAINT = 'in_time';
    END IF;
    IF change ? 'max_pending' THEN
        IF (SELECT count(*) FROM approvals_request
            WHERE agent_id = r.agent_id AND state = 'WAITING_FOR_APPROVAL' AND NOT canary)
            > (change ->> 'max_pending')::int
        THEN
            RAISE EXCEPTION 'too many are waiting' USING ERRCODE = 'check_violation', CONSTRAINT = 'max_pending';
        END IF;
    END IF;

    IF change ? 'tell_agent' THEN
        PERFORM pg_notify('secondkey_requests', change ->> 'id');
    END IF;
END $$;
"""


class Migration(migrations.Migration):
    dependencies = [("approvals", "0001_initial")]

    operations = [migrations.RunSQL([GUARDS, COMMIT])]
