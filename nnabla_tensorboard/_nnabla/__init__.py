"""All that leans on NNabla's insides, each workaround with its reason."""
