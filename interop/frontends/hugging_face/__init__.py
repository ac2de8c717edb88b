"""`hf:NAME_OR_FOLDER`: a Hugging Face model, with the code that comes before and after it.

Only data is read from it: no remote code is run, and no pickle is opened.
"""
