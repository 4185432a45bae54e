from django.db import migrations

# With the temporary schema last, a caller's own table cannot stand in for ours inside these functions.
SEARCH_PATH = "SELECT set_config('search_path', quote_ident(current_schema()) || ', pg_temp', true)"

RULES = """
CREATE FUNCTION ledger_refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% of % breaks the rule %', TG_OP, TG_TABLE_NAME, TG_NAME
        USING ERRCODE = 'check_violation', CONSTRAINT = TG_NAME;
END $$;

CREATE TRIGGER refunds_are_kept BEFORE DELETE OR TRUNCATE ON ledger_refund EXECUTE FUNCTION ledger_refuse();
CREATE TRIGGER credits_are_kept BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger_credit EXECUTE FUNCTION ledger_refuse();
CREATE TRIGGER reversals_are_kept BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger_reversal EXECUTE FUNCTION ledger_refuse();

CREATE TRIGGER refund_is_fixed BEFORE UPDATE ON ledger_refund FOR EACH ROW
    WHEN ((NEW.id, NEW.payment_id, NEW.amount_minor, NEW.request_id, NEW.idempotency_key, NEW.provider, NEW.created_at)
          IS DISTINCT FROM
          (OLD.id, OLD.payment_id, OLD.amount_minor, OLD.request_id, OLD.idempotency_key, OLD.provider, OLD.created_at))
    EXECUTE FUNCTION ledger_refuse();

-- Only a provider's refund has a life. Once the provider has it, the one way to free its amount is to fail.
CREATE TRIGGER refund_status_follows_provider BEFORE UPDATE ON ledger_refund FOR EACH ROW
    WHEN (NEW.status <> OLD.status AND (
        OLD.provider IS NULL OR OLD.status = 'failed'
        OR (OLD.status IN ('pending', 'succeeded') AND NEW.status IN ('reserved', 'released'))))
    EXECUTE FUNCTION ledger_refuse();

CREATE TRIGGER currency_is_fixed BEFORE UPDATE ON ledger_order FOR EACH ROW
    WHEN (NEW.currency <> OLD.currency) EXECUTE FUNCTION ledger_refuse();

CREATE TRIGGER payment_starts_unrefunded BEFORE INSERT ON ledger_payment FOR EACH ROW
    WHEN (NEW.refunded_minor <> 0 OR NEW.reserved_minor <> 0) EXECUTE FUNCTION ledger_refuse();

CREATE FUNCTION ledger_totals(payment text, OUT refunded bigint, OUT reserved bigint, OUT refunds bigint)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    SELECT coalesce(sum(amount_minor) FILTER (WHERE status IN ('pending', 'succeeded')), 0),
           coalesce(sum(amount_minor) FILTER (WHERE status = 'reserved'), 0), count(*)
    INTO refunded, reserved, refunds FROM ledger_refund WHERE payment_id = payment;
END $$;

CREATE FUNCTION ledger_guard_payment() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    totals record := ledger_totals(OLD.id);
BEGIN
    IF totals.refunds > 0 AND (NEW.id, NEW.order_id, NEW.captured_minor, NEW.provider_payment_id)
            IS DISTINCT FROM (OLD.id, OLD.order_id, OLD.captured_minor, OLD.provider_payment_id) THEN
        RAISE EXCEPTION 'a payment that has refunds cannot be changed or deleted'
            USING ERRCODE = 'check_violation', CONSTRAINT = 'refunded_payment_is_fixed';
    END IF;
    IF (NEW.refunded_minor, NEW.reserved_minor) <> (totals.refunded, totals.reserved) THEN
        RAISE EXCEPTION 'the totals of a payment must be the sums of its refunds'
            USING ERRCODE = 'check_violation', CONSTRAINT = 'totals_match_refunds';
    END IF;
    RETURN coalesce(NEW, OLD);
END $$;

CREATE TRIGGER guard BEFORE UPDATE OR DELETE ON ledger_payment FOR EACH ROW EXECUTE FUNCTION ledger_guard_payment();

-- The order is locked first, as an import does, and the sums are read only then: they miss no concurrent refund.
-- A reservation leaves the version alone, or the facts of the very request that holds it would look changed.
CREATE FUNCTION ledger_count_refund() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    refunded_changes boolean := (NEW.status IN ('pending', 'succeeded'))
        <> coalesce(OLD.status IN ('pending', 'succeeded'), false);
BEGIN
    UPDATE ledger_order SET version = version + refunded_changes::int
    WHERE id = (SELECT order_id FROM ledger_payment WHERE id = NEW.payment_id);
    UPDATE ledger_payment SET (refunded_minor, reserved_minor) = (SELECT refunded, reserved FROM ledger_totals(NEW.payment_id))
    WHERE id = NEW.payment_id;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'there is no such payment' USING ERRCODE = 'foreign_key_violation', CONSTRAINT = 'refund_has_payment';
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER count_refund AFTER INSERT OR UPDATE OF status ON ledger_refund FOR EACH ROW
    EXECUTE FUNCTION ledger_count_refund();
"""

# Django adds a second index to each text key, for LIKE. Nothing here uses it, and every write would pay for it.
DROP_LIKE_INDEXES = """
DO $$
DECLARE
    unused text;
BEGIN
    FOR unused IN SELECT indexname FROM pg_indexes WHERE schemaname = current_schema() AND indexname ~ '^ledger_.*_like$' LOOP
        EXECUTE 'DROP INDEX ' || quote_ident(unused);
    END LOOP;
END $$;
"""


class Migration(migrations.Migration):
    dependencies = [("ledger", "0001_initial")]

    operations = [migrations.RunSQL([SEARCH_PATH, RULES, DROP_LIKE_INDEXES])]
