from django.urls import include, path

from secondkey.health import healthz
from secondkey.scraping import metrics

urlpatterns = [
    path("api/v1/", include("api.urls")),
    path("healthz", healthz),
    path("metrics", metrics),
    path("", include("console.urls")),
]
