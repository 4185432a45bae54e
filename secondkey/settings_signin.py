"""How people sign in, and what the console adds to every request and page."""

SIGNIN_APPS = ["allauth", "allauth.account"]
CONSOLE_MIDDLEWARE = ["allauth.account.middleware.AccountMiddleware"]
CONTEXT_PROCESSORS: list[str] = []
SIGNIN_FORM_TARGETS: list[str] = []  # Origins that a sign-in form may be redirected to.

AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
LOGIN_URL = "/accounts/login/"
LOGIN_REDIRECT_URL = "/"
