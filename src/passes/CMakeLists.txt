tenon_layer(passes USES reference)
