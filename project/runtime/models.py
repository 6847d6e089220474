from django.db import models


class Instance(models.Model):
    """The single row that all roles of one Quarterdeck share."""

    key_check = models.CharField(max_length=64)  # tells a wrong secret key from damaged data
    controller = models.CharField(max_length=300, blank=True)
    controller_until = models.DateTimeField(null=True)
