from secondkey.management.commands import serve


class Command(serve.Command):
    help = "Run only the pages and the API."
    web_only = True
