// Records the inference of a TensorFlow.Keras model or of a graph: the case that the command line names.
using Tensorflow.Keras;
using Tensorflow.Keras.Engine;
using static Tensorflow.KerasApi;

internal static class Inference
{
    private static void Main(string[] args)
    {
        Native.Use(args[0]);
        string name = args[1];
        try
        {
            using var recorder = new Recorder(name + ".run", maxSteps: 2);
            NDArray result = name == "graph" ? RunGraph(recorder) : RunModel(recorder, name);
            File.WriteAllBytes(name + ".result", result.ToByteArray());
        }
        catch (Exception error)
        {
            File.WriteAllText(name + ".error", error.ToString());
        }
    }

    private static NDArray RunModel(Recorder recorder, string name)
    {
        NDArray images = Native.Data("images");
        IModel model = name switch
        {
            "convnet" => Convnet(),
            "nested" => Nested(),
            _ => keras.Sequential(new List<ILayer> { keras.layers.InputLayer(new Shape(9, 9, 3)), Layer(name) }),
        };
        if (model.Weights.Count > 0)
        {
            model.LoadWeights(name + ".safetensors");
        }
        recorder.Predict(model, images);
        recorder.Predict(model, images, weights: false);
        return recorder.Predict(model, images).First().numpy();
    }

    private static IModel Convnet()
    {
        var layers = keras.layers;
        Tensors images = keras.Input(new Shape(9, 9, 3));
        Tensors stem = layers.Conv2D(4, 3, strides: 2, padding: "same", activation: "linear").Apply(images);
        stem = layers.LeakyReLU(0.1f).Apply(layers.BatchNormalization().Apply(stem));
        Tensors branch = layers.BatchNormalization().Apply(layers.Conv2D(4, 3, padding: "same", activation: "relu").Apply(stem));
        Tensors flow = layers.MaxPooling2D(2, 2).Apply(layers.Add().Apply(new Tensors(stem, branch)));
        flow = layers.BatchNormalization().Apply(layers.Dense(6, activation: "tanh").Apply(layers.Flatten().Apply(flow)));
        return keras.Model(images, layers.Dense(3, activation: "softmax").Apply(layers.Dropout(0.5f).Apply(flow)));
    }

    private static IModel Nested()
    {
        Tensors given = keras.Input(new Shape(9, 9, 3)), images = keras.Input(new Shape(9, 9, 3));
        Tensors pooled = keras.layers.MaxPooling2D(2, 2).Apply(given);
        IModel inner = keras.Model(given, keras.layers.Dense(3, activation: "tanh").Apply(pooled), name: "inner");
        ILayer shared = keras.layers.BatchNormalization(name: "shared");
        Tensors once = shared.Apply(inner.Apply(images));
        return keras.Model(images, new Tensors(shared.Apply(once), once));
    }

    private static ILayer Layer(string name) => name switch
    {
        "dilated" => keras.layers.Conv2D(4, 3, dilation_rate: 2, activation: "linear"),
        "depthwise" => keras.layers.DepthwiseConv2D(3, activation: "linear", use_bias: true),
        "transposed" => keras.layers.Conv2DTranspose(4, 3, strides: 2, activation: "linear"),
        "small-epsilon" => keras.layers.BatchNormalization(epsilon: 1e-5f),
        "layer-norm" => keras.layers.LayerNormalization(-1),
        "average" => keras.layers.AveragePooling2D(2, 2, padding: "same"),
        "global-average" => keras.layers.GlobalAveragePooling2D(),
        "upsampling" => keras.layers.UpSampling2D(2, interpolation: "bilinear"),
        _ => throw new ArgumentException(name),
    };

    private static NDArray RunGraph(Recorder recorder)
    {
        NDArray images = Native.Data("images");
        tf.compat.v1.disable_eager_execution();
        Tensor x = tf.placeholder(tf.float32), shift = tf.placeholder(tf.float32);
        IVariableV1 scale = tf.Variable(3f, name: "scale");
        Tensor scaled = x * scale.AsTensor(), output = tf.nn.relu(scaled + shift);
        var layers = new[] { ("scaled", scaled), ("half", tf.cast(scaled, TF_DataType.TF_HALF)), ("relu", output) };
        var session = tf.Session();
        session.run(tf.global_variables_initializer());
        NDArray Predict() => recorder.Predict(
            session, new FeedItem[] { (x, images) }, output, layers, new[] { scale }, new FeedItem[] { (shift, 1f) })[0];
        Predict();
        Predict();
        return Predict();
    }
}
