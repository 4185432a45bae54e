from django.db import migrations

BY_ROLE = """
INSERT INTO approvals_term (term, request_id)
SELECT unnest(r.roles) || chr(31) || t.term, r.id FROM approvals_term t JOIN approvals_request r ON r.id = t.request_id
ON CONFLICT DO NOTHING
"""


class Migration(migrations.Migration):
    dependencies = [("approvals", "0005_next_on_target")]

    operations = [migrations.RunSQL(["SET LOCAL enable_seqscan = on", BY_ROLE])]
