"""The local page on which a reader looks at cases.

It is Flask and plain JavaScript, and not Gradio, which cannot switch off its routes for serving
files and for proxying, and has no window and level or keyboard verdicts.
"""
