tenon_layer(builder USES lowering passes reference)
