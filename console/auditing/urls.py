from django.urls import path

from console.auditing import views

urlpatterns = [
    path("", views.log, name="audit_log"),
    path("report/", views.report_form, name="audit_report"),
    path("report.csv", views.report_csv, name="audit_report_csv"),
    path("public-key.pem", views.public_key, name="audit_public_key"),
    path("cases/<uuid:request_id>/", views.case, name="case_file"),
    path("cases/<uuid:request_id>.json", views.case_json, name="case_file_json"),
]
