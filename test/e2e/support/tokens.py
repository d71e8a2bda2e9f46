"""Peering tokens, and the secrets that a test has seen and that no log may therefore hold."""

import base64
import json

_secrets = set()


def decode_token(token):
    return json.loads(base64.b64decode(token))


def encode_token(fields):
    return base64.b64encode(json.dumps(fields).encode()).decode()


def secret(text):
    """Notes a secret for the check at the end of the test, and returns it."""
    if text:
        _secrets.add(text)
    return text


def secret_token(token):
    secret(decode_token(token)["EstablishmentSecret"])
    # Log lines are cut, so a leaked token may lack its end.
    secret(token[:200])
    return token


def secrets_in(text):
    return [each for each in [*_secrets, "PRIVATE KEY-----"] if each in text]


def forget_secrets():
    _secrets.clear()
