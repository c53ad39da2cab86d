tenon_layer(backends USES ir)
