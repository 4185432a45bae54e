import django.contrib.postgres.fields
import django.db.models.deletion
import django.db.models.functions.text
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("policy", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="CapCounter",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "counter", "day", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("counter", models.TextField()),
                ("day", models.DateField()),
                ("cap", models.TextField()),
                ("currency", models.TextField(null=True)),
                ("limit", models.BigIntegerField()),
                ("used", models.BigIntegerField()),
            ],
            options={
                "indexes": [models.Index(fields=["day"], name="cap_by_day")],
                "constraints": [
                    models.CheckConstraint(condition=models.Q(("used__gte", 0)), name="cap_use_is_not_negative")
                ],
            },
        ),
        migrations.CreateModel(
            name="Incident",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.TextField()),
                ("finding", models.TextField(unique=True)),
                (
                    "severity",
                    models.TextField(
                        choices=[
                            ("near_miss", "Near miss"),
                            ("customer_error", "Customer-visible error"),
                            ("financial_loss", "Financial loss"),
                            ("data_exposure", "Data exposure"),
                        ]
                    ),
                ),
                ("title", models.TextField()),
                ("description", models.TextField(blank=True)),
                ("opened_by", models.TextField()),
                ("opened_at", models.DateTimeField(db_index=True)),
                ("resolved_by", models.TextField(null=True)),
                ("resolved_at", models.DateTimeField(null=True)),
                ("resolution", models.TextField(blank=True)),
                (
                    "owner",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="incidents",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="IncidentNote",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("text", models.TextField()),
                (
                    "author",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "incident",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="notes", to="approvals.incident"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Request",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField()),
                ("subject", models.TextField()),
                ("tool", models.TextField()),
                ("task_id", models.TextField(null=True)),
                ("trace_id", models.TextField(null=True)),
                ("effect", models.TextField(null=True)),
                ("run_by_agent", models.BooleanField()),
                ("lane", models.TextField()),
                ("risk_tier", models.SmallIntegerField()),
                ("verdict", models.TextField()),
                ("code", models.TextField(null=True)),
                ("rule", models.SmallIntegerField(null=True)),
                ("amount_minor", models.BigIntegerField(null=True)),
                ("currency", models.TextField(null=True)),
                ("target", models.TextField(null=True)),
                ("summary", models.TextField()),
                ("parties", django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None)),
                ("fingerprint", models.UUIDField()),
                ("ordinal", models.IntegerField(null=True)),
                ("probation", models.TextField(null=True)),
                ("canary", models.BooleanField()),
                ("action_hash", models.TextField()),
                ("action_text", models.TextField()),
                ("proposal_text", models.TextField()),
                ("assessment_text", models.TextField()),
                ("erased_at", models.DateTimeField(null=True)),
                ("revision", models.IntegerField()),
                ("state", models.TextField()),
                ("changed_at", models.DateTimeField()),
                ("decided_at", models.DateTimeField(null=True)),
                ("expires_at", models.DateTimeField(null=True)),
                ("remind_at", models.DateTimeField(null=True)),
                ("escalate_at", models.DateTimeField(null=True)),
                ("escalated", models.BooleanField()),
                ("due_at", models.DateTimeField(null=True)),
                ("roles", django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None)),
                ("open_roles", django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None)),
                ("holds_target", models.BooleanField()),
                ("question", models.TextField(null=True)),
                ("outcome", models.TextField(null=True)),
                ("reservations_text", models.TextField()),
                ("execution_text", models.TextField()),
                ("rejection_text", models.TextField(null=True)),
                ("result_text", models.TextField(null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="accounts.agent",
                    ),
                ),
                (
                    "policy_version",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="policy.policyversion",
                    ),
                ),
                (
                    "predecessor",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="approvals.request",
                    ),
                ),
                (
                    "successor",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="approvals.request",
                    ),
                ),
                (
                    "undo_of",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="undos",
                        to="approvals.request",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Question",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("asked_at", models.DateTimeField()),
                ("text", models.TextField()),
                ("answered_at", models.DateTimeField(null=True)),
                ("answer", models.TextField(null=True)),
                (
                    "asked_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "request",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="questions", to="approvals.request"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ProposalKey",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "agent", "key", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("key", models.TextField()),
                ("fingerprint", models.UUIDField()),
                (
                    "agent",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="accounts.agent",
                    ),
                ),
                (
                    "request",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="approvals.request",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Presence",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "request", "person", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("first_seen", models.DateTimeField()),
                ("last_seen", models.DateTimeField()),
                ("seconds", models.FloatField(default=0)),
                (
                    "person",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "request",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="presences",
                        to="approvals.request",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="incident",
            name="request",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="incidents", to="approvals.request"
            ),
        ),
        migrations.CreateModel(
            name="Stop",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("tool", models.TextField(null=True)),
                ("reason", models.TextField()),
                ("stopped_by", models.TextField()),
                ("stopped_at", models.DateTimeField()),
                ("resumed_at", models.DateTimeField(null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="accounts.agent"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="TeamLimit",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("team", models.TextField()),
                ("tool", models.TextField()),
                ("approver", models.TextField(null=True)),
                ("ask_over", models.JSONField(null=True)),
                ("daily_amount", models.JSONField(null=True)),
                ("daily_count", models.PositiveIntegerField(null=True)),
                ("set_by", models.TextField()),
                ("set_at", models.DateTimeField()),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("team", "tool"), name="one_limit_per_team_and_tool")],
            },
        ),
        migrations.CreateModel(
            name="Term",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "term", "request", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("term", models.TextField(db_collation="C")),
                (
                    "request",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="terms",
                        to="approvals.request",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Vote",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("decision", models.TextField(choices=[("approve", "Approve"), ("reject", "Reject")])),
                ("action_hash", models.TextField()),
                ("authority", models.JSONField()),
                (
                    "reason_code",
                    models.TextField(
                        choices=[
                            ("not_justified", "Not justified"),
                            ("wrong_details", "Wrong details"),
                            ("suspected_abuse", "Suspected abuse"),
                            ("handled_elsewhere", "Handled elsewhere"),
                            ("other", "Other"),
                        ],
                        null=True,
                    ),
                ),
                ("note", models.TextField(blank=True)),
                ("at", models.DateTimeField()),
                (
                    "request",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="votes",
                        to="approvals.request",
                    ),
                ),
                (
                    "voter",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="votes",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Delegation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("role", models.TextField()),
                ("starts_at", models.DateTimeField()),
                ("ends_at", models.DateTimeField()),
                ("revoked_at", models.DateTimeField(null=True)),
                ("created_by", models.TextField()),
                (
                    "giver",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="delegations_given",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "taker",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="delegations_taken",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("giver", models.F("taker")), _negated=True), name="delegation_is_to_another"
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("ends_at__gt", models.F("starts_at"))),
                        name="delegation_ends_after_it_starts",
                    ),
                ],
            },
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(fields=["state", "id", "tool", "agent"], name="request_by_state"),
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(fields=["tool", "id", "agent"], name="request_by_tool"),
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(fields=["agent", "id"], name="request_by_agent"),
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="request_due"),
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(
                condition=models.Q(("state__in", ["WAITING_FOR_APPROVAL", "APPROVED"])),
                fields=["expires_at", "id"],
                name="request_by_deadline",
            ),
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(
                condition=models.Q(("canary", False), ("state", "WAITING_FOR_APPROVAL")),
                fields=["agent"],
                name="request_pending",
            ),
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(
                condition=models.Q(("state", "WAITING_FOR_APPROVAL")),
                fields=["open_roles", "expires_at", "id", "roles"],
                name="request_by_open_roles",
            ),
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(
                condition=models.Q(("roles__gt", [])),
                fields=["roles", "id", "state", "tool", "agent"],
                name="request_by_roles",
            ),
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(
                condition=models.Q(("state", "REJECTED")), fields=["tool", "changed_at"], name="request_rejected"
            ),
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(
                condition=models.Q(("probation__isnull", False)), fields=["probation"], name="request_on_probation"
            ),
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(
                condition=models.Q(("undo_of__isnull", False)), fields=["undo_of"], name="request_undoing"
            ),
        ),
        migrations.AddConstraint(
            model_name="request",
            constraint=models.UniqueConstraint(
                django.db.models.functions.text.MD5("target"),
                condition=models.Q(("holds_target", True)),
                name="one_request_per_target",
            ),
        ),
        migrations.AddConstraint(
            model_name="request",
            constraint=models.UniqueConstraint(
                condition=models.Q(("ordinal__isnull", False)),
                fields=("fingerprint", "ordinal"),
                name="one_identical_at_a_time",
            ),
        ),
        migrations.AddConstraint(
            model_name="request",
            constraint=models.UniqueConstraint(
                condition=models.Q(("predecessor__isnull", False)), fields=("predecessor",), name="one_successor"
            ),
        ),
        migrations.AddConstraint(
            model_name="request",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("canary", False),
                    ("state__in", ["WAITING_FOR_APPROVAL", "REJECTED", "EXPIRED", "CANCELLED"]),
                    _connector="OR",
                ),
                name="a_canary_never_runs",
            ),
        ),
        migrations.AddIndex(
            model_name="incident",
            index=models.Index(condition=models.Q(("resolved_at", None)), fields=["id"], name="incident_open"),
        ),
        migrations.AddConstraint(
            model_name="stop",
            constraint=models.CheckConstraint(
                condition=models.Q(("agent", None), ("tool", None), _connector="OR"), name="a_stop_has_one_scope"
            ),
        ),
        migrations.AddIndex(
            model_name="vote",
            index=models.Index(fields=["voter", "request"], name="vote_by_voter"),
        ),
        migrations.AddConstraint(
            model_name="vote",
            constraint=models.UniqueConstraint(fields=("request", "voter"), name="one_vote_each"),
        ),
    ]
