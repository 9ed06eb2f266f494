"""`protocol=as_published`: the five studies with their leaks. The main path never imports it."""
