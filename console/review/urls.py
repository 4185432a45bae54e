from django.urls import include, path

from console.review import actions, batch, views

of_one_request = [
    path("", views.review, name="request"),
    path("decide/", actions.decide),
    path("next/", views.after_deciding),
    path("ask/", actions.ask),
    path("amend/", actions.amend),
    path("amend/label/", actions.amend_label),
    path("cancel/", actions.cancel),
    path("again/", actions.propose_again),
    path("recheck/", actions.recheck),
    path("outcome/", actions.record_outcome),
    path("presence/", actions.presence),
    path("batch/", batch.batch),
]

urlpatterns = [
    path("requests/<uuid:request_id>/", include(of_one_request)),
    path("", views.queue, name="queue"),
]
