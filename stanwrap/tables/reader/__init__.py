"""Files to typed columns.

    path -> files -> rows of cells -> header and data rows -> joined sheet -> typed columns

Text and workbooks take every step. The other formats have names, so they give a sheet at once.

Two rules hold throughout. Every line that is not empty ends as data, as the header, or in a note
that says why it was skipped. And two spellings of a label never become one unless a note says so.
Where a file has two readings, the reader stops and names the option that settles it.
"""
