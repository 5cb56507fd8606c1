"""How each command is answered: a module of the command's name, with `run(request, service)`.

One is imported only when its command runs, so it can import what it needs at the top.
"""
