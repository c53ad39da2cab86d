tenon_layer(lowering USES runtime)
