"""The `jsim` command. It only translates: the rules are the engine's."""
