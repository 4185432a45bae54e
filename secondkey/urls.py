from django.urls import include, path

from secondkey.health import healthz

urlpatterns = [
    path("api/v1/", include("api.urls")),
    path("healthz", healthz),
    path("", include("console.urls")),
]
