"""The settings under which django-todo's tests run. Its source distribution has none."""

SECRET_KEY = "for tests only"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
ROOT_URLCONF = "todo_site.urls"
SITE_ID = 1
STATIC_URL = "/static/"
USE_TZ = True

CONTRIB = ("admin", "auth", "contenttypes", "messages", "sessions", "sites", "staticfiles")
INSTALLED_APPS = [*(f"django.contrib.{name}" for name in CONTRIB), "todo", "dal", "dal_select2"]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
PROCESSORS = [
    "django.template.context_processors.request",
    "django.contrib.auth.context_processors.auth",
    "django.contrib.messages.context_processors.messages",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {"context_processors": PROCESSORS},
    }
]
