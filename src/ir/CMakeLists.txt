tenon_layer(ir USES base)
