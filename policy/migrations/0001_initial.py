from django.db import migrations, models

import policy.models

TRIGGERS = """
CREATE TRIGGER never_changes BEFORE DELETE OR TRUNCATE OR UPDATE OF id, name, version, text, digest, applied_at, applied_by
    ON policy_policyversion FOR EACH STATEMENT EXECUTE FUNCTION audit_refuse_change();
CREATE TRIGGER never_returns BEFORE UPDATE OF active ON policy_policyversion
    FOR EACH ROW WHEN (NEW.active AND NOT OLD.active) EXECUTE FUNCTION audit_refuse_change();
CREATE TRIGGER new_epoch AFTER INSERT OR UPDATE
    ON policy_policyversion FOR EACH STATEMENT EXECUTE FUNCTION audit_new_epoch();
"""


class Migration(migrations.Migration):
    initial = True

    dependencies = [("audit", "0001_initial")]

    operations = [
        migrations.CreateModel(
            name="PolicyVersion",
            fields=[
                ("id", models.BigIntegerField(default=policy.models.new_id, primary_key=True, serialize=False)),
                ("name", models.TextField()),
                ("version", models.PositiveIntegerField()),
                ("text", models.TextField()),
                ("digest", models.TextField()),
                ("active", models.BooleanField()),
                ("applied_at", models.DateTimeField()),
                ("applied_by", models.TextField()),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("name", "version"), name="policy_version_once"),
                    models.UniqueConstraint(
                        condition=models.Q(("active", True)), fields=("name",), name="policy_one_active_version"
                    ),
                ],
            },
        ),
        migrations.RunSQL(TRIGGERS),
    ]
