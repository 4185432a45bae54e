from django.db import models

from approvals.models import Request


class CanaryTurn(models.Model):
    """When a declared canary is next sent. It outlasts the policy's versions."""

    pk = models.CompositePrimaryKey("policy", "name")
    policy = models.TextField()
    name = models.TextField()
    due_at = models.DateTimeField()
    last = models.ForeignKey(Request, models.PROTECT, null=True, db_index=False, related_name="+")
