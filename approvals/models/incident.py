from django.db import models

from accounts.models import Person
from approvals.models.request import Request


class Severity(models.TextChoices):
    NEAR_MISS = "near_miss", "Near miss"
    CUSTOMER_ERROR = "customer_error", "Customer-visible error"
    FINANCIAL_LOSS = "financial_loss", "Financial loss"
    DATA_EXPOSURE = "data_exposure", "Data exposure"


class Incident(models.Model):
    kind = models.TextField()  # a code, such as UNKNOWN_OUTCOME
    finding = models.TextField(unique=True)  # names what was found, so that it is raised once
    severity = models.TextField(choices=Severity)
    title = models.TextField()  # fit for a notification
    description = models.TextField(blank=True)  # for the console only
    request = models.ForeignKey(Request, models.PROTECT, null=True, related_name="incidents")
    owner = models.ForeignKey(Person, models.PROTECT, null=True, related_name="incidents")
    opened_by = models.TextField()
    opened_at = models.DateTimeField(db_index=True)
    resolved_by = models.TextField(null=True)
    resolved_at = models.DateTimeField(null=True)
    resolution = models.TextField(blank=True)

    class Meta:
        indexes = [models.Index(fields=["id"], condition=models.Q(resolved_at=None), name="incident_open")]


class IncidentNote(models.Model):
    incident = models.ForeignKey(Incident, models.PROTECT, related_name="notes")
    author = models.ForeignKey(Person, models.PROTECT, related_name="+")
    at = models.DateTimeField()
    text = models.TextField()
