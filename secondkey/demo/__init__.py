"""`secondkey demo`: the real gate, with sample people, a stand-in bank and a morning of requests."""
