# No callback but Tickercast's own: early stopping, weight averaging and the resume checkpoint.
#   several built-in ones:  callbacks=[lr_monitor,model_summary]
#   any class:              +callbacks.NAME._target_=lightning.pytorch.callbacks.Timer
{}
