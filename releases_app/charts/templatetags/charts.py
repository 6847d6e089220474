from django import template
from django.utils.safestring import SafeString, mark_safe

from releases_app.charts import readme
from releases_app.charts.shown import Shown
from releases_app.helm.charts import Chart

register = template.Library()


@register.simple_tag
def masked_chart(chart: Chart | Shown) -> Shown:
    return chart if isinstance(chart, Shown) else Shown(chart)


@register.filter
def readme_html(text: str) -> SafeString:
    return mark_safe(readme.render(text))
