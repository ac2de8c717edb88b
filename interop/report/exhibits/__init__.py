"""A fault's exhibit as pictures for the page. No picture holds text: the page has the captions."""
