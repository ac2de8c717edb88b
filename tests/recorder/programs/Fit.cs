// Records `model.fit` of TensorFlow.Keras, once for each case that the command line names.
using Tensorflow.Keras;
using Tensorflow.Keras.ArgsDefinition;
using Tensorflow.Keras.Engine;
using static Tensorflow.KerasApi;

internal static class Fit
{
    private static void Main(string[] args)
    {
        Native.Use(args[0]);
        foreach (string name in args[1..])
        {
            try
            {
                Train(name);
            }
            catch (Exception error)
            {
                File.WriteAllText(name + ".error", error.ToString());
            }
        }
    }

    private static void Train(string name)
    {
        NDArray x = Native.Data(name == "embedding" ? "words" : "x"), y = Native.Data("value");
        IModel model = Model(name);
        if (name == "strings")
        {
            model.compile("adam", "binary_crossentropy", Array.Empty<string>());
        }
        else
        {
            model.compile(Optimizer(name), keras.losses.MeanSquaredError());
        }

        using var recorder = new Recorder(name + ".run", maxSteps: name.EndsWith("limited") ? 1 : 200);
        var callback = new FitRecorder(recorder, model, x, y, batchSize: 8);
        callback.LoadWeights(name + ".safetensors");
        model.fit(
            x, y, batch_size: 8, epochs: 4, verbose: 0, shuffle: name == "shuffled", callbacks: new() { callback },
            validation_data: name == "validated" ? new((x, y)) : null!);
        callback.Finish();
    }

    private static IModel Model(string name)
    {
        if (name is "sgd" or "momentum")
        {
            return keras.Sequential(new List<ILayer>
            {
                keras.layers.InputLayer(new Shape(4)),
                keras.layers.Dense(5, activation: "tanh"),
                keras.layers.Dense(1, activation: "sigmoid"),
            });
        }
        IRegularizer penalty = name == "regularizer" ? keras.regularizers.l2(0.01f) : null!;
        Tensors inputs = keras.Input(new Shape(4)), flow = inputs;
        if (name == "embedding")
        {
            flow = keras.layers.Flatten().Apply(keras.layers.Embedding(6, 2).Apply(flow));
        }
        if (name.StartsWith("statistics"))
        {
            flow = keras.layers.BatchNormalization().Apply(flow);
        }
        var hidden = new DenseArgs { Units = 5, Activation = keras.activations.Tanh, KernelRegularizer = penalty };
        flow = new Tensorflow.Keras.Layers.Dense(hidden).Apply(flow);
        return keras.Model(inputs, keras.layers.Dense(1, activation: "sigmoid").Apply(flow));
    }

    private static IOptimizer Optimizer(string name) => name switch
    {
        "sgd" => keras.optimizers.SGD(0.1f),
        "momentum" => keras.optimizers.SGD(0.1f, momentum: 0.9f),
        "nesterov" => new Tensorflow.Keras.Optimizers.SGD(0.1f, momentum: 0.9f, nesterov: true),
        "rmsprop" => keras.optimizers.RMSprop(0.01f),
        "rmsprop-momentum" => keras.optimizers.RMSprop(0.01f, momentum: 0.9f),
        "adamw" => keras.optimizers.AdamW(0.01f, weight_decay: 0.1f),
        _ => keras.optimizers.Adam(0.01f),
    };
}
