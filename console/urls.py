from django.urls import include, path

from console import banner

urlpatterns = [
    path("", include("console.review.urls")),
    path("banner/", banner.stops, name="banner"),
    path("", include("console.signin.urls")),
    path("", include("console.admin.urls")),
    path("channels/", include("console.channels.urls")),
    path("audit/", include("console.auditing.urls")),
]
