from django.core.management import call_command
from django.db import migrations


def create_cache_table(apps: object, schema_editor: object) -> None:
    call_command("createcachetable", verbosity=0)


class Migration(migrations.Migration):
    initial = True

    operations = [
        migrations.RunPython(create_cache_table),
        # Unlogged: it is written every second, and after a crash every job should run at once anyway.
        migrations.RunSQL("CREATE UNLOGGED TABLE secondkey_job_run (job text PRIMARY KEY, at timestamptz NOT NULL)"),
    ]
