from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    operations = [
        migrations.CreateModel(
            name="Cursor",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("seq", models.BigIntegerField()),
                ("at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Health",
            fields=[
                ("channel", models.TextField(primary_key=True, serialize=False)),
                ("sent_at", models.DateTimeField(null=True)),
                ("failed_at", models.DateTimeField(null=True)),
                ("error", models.TextField(null=True)),
                ("outages", models.IntegerField(db_default=0)),
                ("paused_until", models.DateTimeField(null=True)),
                ("checkpoint_hash", models.TextField(null=True)),
                ("checkpoint_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Pace",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "channel", "person_id", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("channel", models.TextField()),
                ("person_id", models.BigIntegerField()),
                ("calm_at", models.DateTimeField()),
                ("quiet_until", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("channel", models.TextField()),
                ("person_id", models.BigIntegerField(db_default=0)),
                (
                    "kind",
                    models.TextField(
                        choices=[
                            ("waiting", "Approval needed"),
                            ("reminder", "Still waiting for approval"),
                            ("escalated", "Escalated for approval"),
                            ("expired", "Expired, and not done"),
                            ("answered", "Your question was answered"),
                            ("ran_alone", "Ran without approval"),
                            ("result", "Result of your request"),
                            ("delegated", "A role was delegated to you"),
                            ("revoked", "A delegation has ended"),
                            ("incident", "Incident opened"),
                            ("assigned", "Incident assigned to you"),
                            ("policy", "A policy needs a second admin"),
                            ("stopped", "Emergency stop"),
                            ("resumed", "Emergency stop lifted"),
                            ("checkpoint", "Audit checkpoint"),
                            ("event", "Change of state"),
                        ]
                    ),
                ),
                ("seq", models.BigIntegerField()),
                ("request_id", models.UUIDField(null=True)),
                ("checkpoint", models.TextField(null=True)),
                ("queued_at", models.DateTimeField()),
                ("due_at", models.DateTimeField(null=True)),
                ("attempts", models.IntegerField(db_default=0)),
                ("error", models.TextField(null=True)),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("due_at__isnull", False)), fields=["channel", "due_at"], name="notice_due"
                    ),
                    models.Index(
                        condition=models.Q(("due_at__isnull", False), ("kind", "event")),
                        fields=["request_id"],
                        name="notice_in_line",
                    ),
                    models.Index(condition=models.Q(("error__isnull", False)), fields=["id"], name="notice_failed"),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("kind__in", ["waiting", "ran_alone"])),
                        fields=("request_id", "channel", "person_id", "kind"),
                        name="told_once",
                    )
                ],
            },
        ),
        migrations.RunSQL(
            "INSERT INTO notifications_cursor (name, seq, at) VALUES ('people', 0, 'epoch'), ('declared', 0, 'epoch')"
        ),
    ]
