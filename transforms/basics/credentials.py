"""Keeping the secrets in a URL out of messages."""

import re

# A query ends at the first slash after its last parameter begins: what follows is a name inside a zip file.
QUERY = r"""\?(?:[^\s'"]*&)?[^\s'"/=&]*=[^\s'"/]*?(?=[:,.)]*(?:[\s'"/]|$))"""
_USER = r"""[^\s/'"]*@|[^\s/:'"]*:(?!\d*/)[^\s@'"]*@"""  # A password may hold slashes. A port is no password.
_CREDENTIALS = re.compile(rf"""://(?:{_USER})?([^\s?'"]*)(?:{QUERY})?""")


def without_credentials(text: str) -> str:
    """Any text, with the user, password and query of each URL in it left out."""
    return _CREDENTIALS.sub(r"://\1", text) if "://" in text else text
