"""One description of what is to be said, and a renderer for each medium.

`blocks` holds the description: sections of paragraphs, tables and pictures, with no markup. Every
string in it is text, whoever wrote it, and each renderer escapes all of it for its own format.
"""
