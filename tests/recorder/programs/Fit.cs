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
                if (name.StartsWith("two-inputs"))
                {
                    TrainOnTwoInputs(name);
                }
                else
                {
                    Train(name);
                }
            }
            catch (Exception error)
            {
                File.WriteAllText(name + ".error", error.ToString());
            }
        }
    }

    private static void Train(string name)
    {
        NDArray x = Native.Data(name == "embedding" ? "words" : "x"), y = Native.Data(name == "one-hot" ? "one-hot" : "value");
        IModel model = Model(name);
        if (name == "strings")
        {
            model.compile("adam", "binary_crossentropy", Array.Empty<string>());
        }
        else
        {
            model.compile(Optimizer(name), keras.losses.MeanSquaredError());
        }

        NDArray? shares = name is "sample-weights" or "both-weights" or "untold-weights" ? Native.Data("share") : null;
        Dictionary<int, float>? classes = name switch
        {
            "class-weights" or "both-weights" or "one-hot" => new() { [0] = 0.5f, [1] = 3f },
            "missing-class" => new() { [0] = 0.5f },
            _ => null,
        };
        using var recorder = new Recorder(name + ".run", maxSteps: name.EndsWith("limited") ? 1 : 200);
        var callback = new FitRecorder(recorder, model, x, y, batchSize: 8, name == "untold-weights" ? null : shares, classes);
        callback.LoadWeights(name + ".safetensors");
        model.fit(
            x, y, batch_size: 8, epochs: 4, verbose: 0, shuffle: name == "shuffled", callbacks: new() { callback },
            validation_data: name == "validated" ? new((x, y)) : null!, sample_weight: shares!, class_weight: classes!);
        callback.Finish();
    }

    private static void TrainOnTwoInputs(string name)
    {
        NDArray[] x = { Native.Data("x"), Native.Data("words") };
        NDArray y = Native.Data("value");
        Tensor a = keras.Input(new Shape(4), name: "a"), b = keras.Input(new Shape(4), name: "b");
        Tensors flow = keras.layers.Dense(5, activation: "tanh").Apply(keras.layers.Concatenate().Apply(new Tensors(a, b)));
        IModel model = keras.Model(new Tensors(a, b), keras.layers.Dense(1, activation: "sigmoid").Apply(flow));
        model.compile(Optimizer(name), keras.losses.MeanSquaredError());

        using var recorder = new Recorder(name + ".run");
        var callback = new FitRecorder(recorder, model, x, y, batchSize: 8);
        callback.LoadWeights(name + ".safetensors");
        model.fit(
            x, y, batch_size: 8, epochs: 4, verbose: 0, shuffle: false, callbacks: new() { callback },
            sample_weight: name.EndsWith("weighted") ? Native.Data("share") : null!);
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
        if (name.StartsWith("image-statistics"))
        {
            flow = keras.layers.Reshape(new Shape(2, 1, 2)).Apply(flow);
            flow = keras.layers.Flatten().Apply(keras.layers.BatchNormalization().Apply(flow));
        }
        if (name == "dropout")
        {
            flow = keras.layers.Dropout(0.5f).Apply(flow);
        }
        var hidden = new DenseArgs { Units = 5, Activation = keras.activations.Tanh, KernelRegularizer = penalty };
        flow = new Tensorflow.Keras.Layers.Dense(hidden).Apply(flow);
        return keras.Model(inputs, keras.layers.Dense(name == "one-hot" ? 2 : 1, activation: "sigmoid").Apply(flow));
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
