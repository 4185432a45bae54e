import django.db.models.deletion
import django.db.models.expressions
from django.db import migrations, models

import ledger.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [("audit", "0001_initial")]

    operations = [
        migrations.CreateModel(
            name="Credit",
            fields=[
                (
                    "id",
                    models.TextField(db_default=ledger.models.NewId(prefix="cr"), primary_key=True, serialize=False),
                ),
                ("customer_id", models.TextField()),
                ("amount_minor", models.BigIntegerField()),
                ("currency", models.TextField()),
                ("request_id", models.UUIDField()),
                ("idempotency_key", models.TextField()),
                ("created_at", models.DateTimeField(db_default=ledger.models.Now())),
            ],
            options={
                "indexes": [models.Index(fields=["created_at"], name="credit_by_time")],
                "constraints": [
                    models.CheckConstraint(condition=models.Q(("amount_minor__gt", 0)), name="credit_is_positive"),
                    models.UniqueConstraint(fields=("request_id",), name="one_credit_for_a_request"),
                    models.UniqueConstraint(fields=("idempotency_key",), name="one_credit_for_a_key"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Order",
            fields=[
                ("id", models.TextField(primary_key=True, serialize=False)),
                ("customer_id", models.TextField()),
                ("total_minor", models.BigIntegerField()),
                ("currency", models.TextField()),
                ("status", models.TextField(db_default="paid")),
                ("fraud_signal", models.TextField(db_default="none")),
                ("version", models.IntegerField(db_default=1)),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(condition=models.Q(("total_minor__gte", 0)), name="order_total_not_negative")
                ],
            },
        ),
        migrations.CreateModel(
            name="Payment",
            fields=[
                ("id", models.TextField(primary_key=True, serialize=False)),
                ("captured_minor", models.BigIntegerField()),
                ("refunded_minor", models.BigIntegerField(db_default=0)),
                ("reserved_minor", models.BigIntegerField(db_default=0)),
                ("card_last4", models.TextField()),
                ("captured_at", models.DateTimeField()),
                ("provider_payment_id", models.TextField(null=True)),
                (
                    "order",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="payments", to="ledger.order"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Refund",
            fields=[
                (
                    "id",
                    models.TextField(db_default=ledger.models.NewId(prefix="rf"), primary_key=True, serialize=False),
                ),
                ("amount_minor", models.BigIntegerField()),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("reserved", "Reserved"),
                            ("released", "Released"),
                            ("pending", "Pending"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                        ],
                        db_default="succeeded",
                    ),
                ),
                ("request_id", models.UUIDField(null=True)),
                ("idempotency_key", models.TextField(null=True)),
                ("provider", models.TextField(null=True)),
                ("provider_refund_id", models.TextField(null=True)),
                ("sent_at", models.DateTimeField(null=True)),
                ("created_at", models.DateTimeField(db_default=ledger.models.Now())),
                (
                    "payment",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="refunds", to="ledger.payment"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Reversal",
            fields=[
                (
                    "id",
                    models.TextField(db_default=ledger.models.NewId(prefix="rv"), primary_key=True, serialize=False),
                ),
                ("request_id", models.UUIDField()),
                ("idempotency_key", models.TextField()),
                ("created_at", models.DateTimeField(db_default=ledger.models.Now())),
                (
                    "credit",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT, related_name="reversal", to="ledger.credit"
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="payment",
            constraint=models.CheckConstraint(
                condition=models.Q(("captured_minor__gt", 0)), name="payment_is_positive"
            ),
        ),
        migrations.AddConstraint(
            model_name="payment",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "captured_minor__gte",
                        django.db.models.expressions.CombinedExpression(
                            models.F("refunded_minor"), "+", models.F("reserved_minor")
                        ),
                    )
                ),
                name="no_over_refund",
            ),
        ),
        migrations.AddIndex(
            model_name="refund",
            index=models.Index(fields=["created_at"], name="refund_by_time"),
        ),
        migrations.AddIndex(
            model_name="refund",
            index=models.Index(condition=models.Q(("status", "reserved")), fields=["sent_at"], name="refund_reserved"),
        ),
        migrations.AddConstraint(
            model_name="refund",
            constraint=models.CheckConstraint(condition=models.Q(("amount_minor__gt", 0)), name="refund_is_positive"),
        ),
        migrations.AddConstraint(
            model_name="refund",
            constraint=models.CheckConstraint(
                condition=models.Q(("status__in", ["reserved", "released", "pending", "succeeded", "failed"])),
                name="refund_status_is_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="refund",
            constraint=models.UniqueConstraint(fields=("request_id",), name="one_refund_for_a_request"),
        ),
        migrations.AddConstraint(
            model_name="refund",
            constraint=models.UniqueConstraint(fields=("idempotency_key",), name="one_refund_for_a_key"),
        ),
        migrations.AddIndex(
            model_name="reversal",
            index=models.Index(fields=["created_at"], name="reversal_by_time"),
        ),
        migrations.AddConstraint(
            model_name="reversal",
            constraint=models.UniqueConstraint(fields=("request_id",), name="one_reversal_for_a_request"),
        ),
        migrations.AddConstraint(
            model_name="reversal",
            constraint=models.UniqueConstraint(fields=("idempotency_key",), name="one_reversal_for_a_key"),
        ),
    ]
