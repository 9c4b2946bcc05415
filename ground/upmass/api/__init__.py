"""The public calls, with a module for each panel of `upmass --help`. Import them from `upmass` itself.

Every call takes `settings`; without it, they come from the environment and the config file. Most also take
`progress`, a listener for notes and progress, because the library never prints.
"""
