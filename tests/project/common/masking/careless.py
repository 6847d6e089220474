"""Routes written by someone who has never heard of masking."""

from django.http import HttpResponse, JsonResponse
from django.template import Context, Template
from django.urls import path

from modules_app.models import Module
from project.site import urls

PAGE = """<a href="/modules/{{ name }}" title="{{ values.note }}">{{ name }}</a><pre>{{ values }}</pre>
<textarea>{{ values.note }}</textarea><p>No match for {{ q }}</p>"""


def page(request):
    context = {"name": (module := Module.objects.get()).name, "values": module.config_values, "q": request.GET.get("q")}
    return HttpResponse(Template(PAGE).render(Context(context)))


def document(request):
    return JsonResponse({"name": (module := Module.objects.get()).name, "values": module.config_values})


def text(request):
    return HttpResponse("\n".join(Module.objects.get().config_values.values()), content_type="text/plain")


urlpatterns = [path(f"careless/{view.__name__}", view) for view in (page, document, text)] + urls.urlpatterns
