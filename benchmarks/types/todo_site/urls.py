"""A site that consists of django-todo."""

from django.urls import include, path

urlpatterns = [path("lists/", include("todo.urls"))]
