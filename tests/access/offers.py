"""What a page offers: its links, and what each of its buttons would send."""

from dataclasses import dataclass, field
from html.parser import HTMLParser


@dataclass
class Form:
    attributes: dict
    fields: dict = field(default_factory=dict)
    buttons: list = field(default_factory=list)


class Offers(HTMLParser):
    def __init__(self, path, html):
        super().__init__()
        self.path, self.links, self._forms, self._form, self._field = path, set(), [], None, ""
        self.feed(html)

    def handle_starttag(self, tag, pairs):
        attributes = dict(pairs)
        if tag == "a" and attributes.get("href", "").startswith("/"):
            self.links.add(attributes["href"].partition("#")[0])
        elif tag == "form" and attributes.get("method") == "post":
            self._forms.append(form := Form(attributes))
            self._form = form
        elif self._form and "disabled" not in attributes:
            self._add(tag, attributes)

    def _add(self, tag, attributes):
        name = attributes.get("name")
        is_unchecked = attributes.get("type") in ("checkbox", "radio") and not {"checked", "required"} & set(attributes)
        if tag == "button" and attributes.get("type") != "button":
            self._form.buttons.append(attributes)
        elif tag == "input" and name and not is_unchecked:
            self._form.fields[name] = attributes.get("value") or "on" * bool({"required", "checked"} & set(attributes))
        elif tag in ("select", "textarea"):
            self._field = name
        elif tag == "option" and ("selected" in attributes or self._field not in self._form.fields):
            self._form.fields[self._field] = attributes.get("value", "")

    def handle_data(self, text):
        if self._form and self.lasttag == "textarea" and self._field:
            self._form.fields.setdefault(self._field, text)

    def handle_endtag(self, tag):
        self._form = None if tag == "form" else self._form
        self._field = "" if tag == "textarea" else self._field

    def presses(self):
        """The address and the fields of each. A preview is left out, since its answer depends on what is typed."""
        for form in (each for each in self._forms if "data-previewed" not in each.attributes):
            for button in form.buttons:
                own = {button["name"]: button.get("value", "")} if "name" in button else {}
                yield button.get("formaction") or form.attributes.get("action") or self.path, form.fields | own
