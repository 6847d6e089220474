"""What a webhook hook answers."""

# By the `type` of the binding context.
VARIABLES = {
    "Validating": "ADMISSION_RESPONSE_PATH",
    "Mutating": "ADMISSION_RESPONSE_PATH",
    "Conversion": "CONVERSION_RESPONSE_PATH",
}
