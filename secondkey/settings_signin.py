"""How people sign in, and what the console adds to every request and page."""

from datetime import timedelta

from secondkey import environment

SIGNIN_APPS = ["allauth", "allauth.account", "allauth.mfa"]
CONSOLE_MIDDLEWARE = ["console.signin.middleware.identify", "allauth.account.middleware.AccountMiddleware"]
CONTEXT_PROCESSORS: list[str] = []
SIGNIN_FORM_TARGETS: list[str] = []  # Origins that a sign-in form may be redirected to.

SESSION_ENGINE = "accounts.sessions"
SESSION_IDLE = timedelta(minutes=environment.number("SECONDKEY_SESSION_IDLE_MINUTES", 30, least=5))
SESSION_LIFETIME = timedelta(hours=environment.number("SECONDKEY_SESSION_HOURS", 12))
SESSION_EXPIRE_AT_BROWSER_CLOSE = True

AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator", "OPTIONS": options}
    for name, options in {
        "MinimumLength": {"min_length": 12},
        "CommonPassword": {},
        "NumericPassword": {},
        "UserAttributeSimilarity": {"user_attributes": ["username", "email", "full_name"]},
    }.items()
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "/accounts/login/"
LOGIN_REDIRECT_URL = "/"

ACCOUNT_SIGNUP_ENABLED = False
ACCOUNT_SIGNUP_FIELDS = ["username*", "email*", "password1*"]
ACCOUNT_LOGIN_METHODS = {"username", "email"}
ACCOUNT_EMAIL_VERIFICATION = "none"  # An admin vouches for each address.
ACCOUNT_SESSION_REMEMBER = False
# A whole office may share one address, so failures are what is counted tightly.
ACCOUNT_RATE_LIMITS = {"login": "300/m/ip", "login_failed": "30/m/ip,5/5m/key"}
