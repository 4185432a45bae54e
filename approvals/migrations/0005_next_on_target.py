from django.db import migrations, models
from django.db.models.functions import MD5


class Migration(migrations.Migration):
    dependencies = [("approvals", "0004_drop_request_by_agent")]

    operations = [
        migrations.AddIndex(
            model_name="request",
            index=models.Index(
                MD5("target"),
                models.F("created_at"),
                condition=models.Q(run_by_agent=False, state="APPROVED", target__isnull=False),
                name="request_next_on_target",
            ),
        )
    ]
