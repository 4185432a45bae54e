from django.urls import path

from console.channels import views

urlpatterns = [
    path("", views.overview, name="channels"),
    path("test/", views.send_test, name="channel_test"),
    path("retry/", views.send_again, name="channel_retry"),
]
