"""Sending the newest signed checkpoint off the machine, out of the reach of whoever could rewrite the log."""

from django.db import transaction

from audit import checkpoints
from common import sql
from notifications import channels
from notifications.channels import Email, Webhook
from notifications.models import Health, Kind, Notice


def queue_checkpoints() -> None:
    keepers = [each for each in channels.declared() if isinstance(each, Email | Webhook) and each.checkpoints]
    if not keepers or not (newest := checkpoints.newest()):
        return
    for channel in keepers:
        with transaction.atomic():
            health, _ = Health.objects.select_for_update().get_or_create(channel=channel.name)
            now = sql.now()
            too_soon = health.checkpoint_at and now < health.checkpoint_at + channel.checkpoints_every
            if too_soon or health.checkpoint_hash == newest.position.entry_hash:
                continue
            health.checkpoint_hash, health.checkpoint_at = newest.position.entry_hash, now
            health.save(update_fields=["checkpoint_hash", "checkpoint_at"])
            Notice.objects.create(
                channel=channel.name,
                kind=Kind.CHECKPOINT,
                seq=newest.seq,
                checkpoint=newest.text,
                queued_at=now,
                due_at=now,
            )
