"""Corrections to the pages that MkDocs makes."""

import re


def on_page_content(html, **_):
    # GitHub needs a bar in a table to be escaped even in code, and MkDocs shows the backslash.
    html = re.sub(r"<td\b.*?</td>", lambda cell: cell[0].replace("\\|", "|"), html)
    # As a parameter's type, "path" is a file's path and not the function.
    return re.sub(r"<autoref [^>]*\boptional\b[^>]*>path</autoref>", "path", html)
