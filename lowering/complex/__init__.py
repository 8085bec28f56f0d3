"""Complex numbers become pairs of reals here, before any pass that optimises, so that no back end meets one."""
