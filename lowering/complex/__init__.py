"""Complex numbers become pairs of reals here, before any other pass, so that no back end meets one."""
