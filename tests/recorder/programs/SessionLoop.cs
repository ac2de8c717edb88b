// Records `sess.run` loops with the core package of TensorFlow.NET alone.
using System;
using System.Linq;

internal static class SessionLoop
{
    private static void Main(string[] args)
    {
        Native.Use(args[0]);
        Train();
    }

    private static void Train()
    {
        NDArray xs = Native.Data("x"), ys = Native.Data("value");
        tf.compat.v1.disable_eager_execution();
        Train("adam", xs, ys, withGradients: true);
        Train("minimize", xs, ys, withGradients: false);
        Train("limited", xs, ys, withGradients: true, maxSteps: 3);
        SharedGradient();
        TwoHeads(xs, ys);
        Counted(xs);
    }

    private static Tensor Weights(string name, params int[] shape) => tf.Variable(tf.zeros(new Shape(shape)), name: name).AsTensor();

    private static void Train(string name, NDArray xs, NDArray ys, bool withGradients, int maxSteps = 200)
    {
        Graph graph = tf.Graph().as_default();
        Tensor x = tf.placeholder(tf.float32, new Shape(-1, 4)), y = tf.placeholder(tf.float32, new Shape(-1, 1));
        Tensor hidden = tf.tanh(tf.matmul(x, Weights("hidden/kernel", 4, 5)) + Weights("hidden/bias", 5));
        Tensor output = tf.matmul(hidden, Weights("output/kernel", 5, 1)) + Weights("output/bias", 1);
        Tensor loss = tf.reduce_mean(tf.square(output - y));
        var optimizer = tf.train.AdamOptimizer(0.01f);
        var gradients = withGradients ? optimizer.compute_gradients(loss) : null;
        Operation train = withGradients ? optimizer.apply_gradients(gradients) : optimizer.minimize(loss);
        using var sess = tf.Session(graph);
        sess.run(tf.global_variables_initializer());

        using var recorder = new Recorder(name + ".run", maxSteps);
        var recorded = withGradients ? new SessionRecorder(recorder, sess, loss, gradients) : new SessionRecorder(recorder, sess, loss);
        recorded.LoadWeights("session.safetensors");
        var losses = Enumerable.Range(0, 30).Select(_ => recorded.Run(train, (x, xs), (y, ys))).ToArray();
        recorded.Finish();
        Console.WriteLine($"{name} {string.Join(" ", losses)}");
    }

    // Two inputs, batch normalization, dropout, and two targets of which the second has sample weights.
    private static void TwoHeads(NDArray xs, NDArray ys)
    {
        static Tensor Rows(int width) => tf.placeholder(tf.float32, new Shape(-1, width));
        static IVariableV1 State(string name) => tf.Variable(tf.zeros(new Shape(5)), trainable: false, name: name);
        static Operation Average(IVariableV1 moving, Tensor batch) => moving.assign((0.9f * moving.AsTensor()) + (0.1f * batch)).op;

        NDArray words = Native.Data("words"), shares = Native.Data("share");
        Graph graph = tf.Graph().as_default();
        Tensor a = Rows(4), b = Rows(4), copy = Rows(4), y = Rows(1), share = tf.placeholder(tf.float32, new Shape(-1));
        Tensor hidden = tf.tanh(tf.matmul(tf.concat(new[] { a, b }, 1), Weights("hidden/kernel", 8, 5)) + Weights("hidden/bias", 5));
        Tensor mean = tf.reduce_mean(hidden, 0), variance = tf.reduce_mean(tf.square(hidden - mean), 0);
        Tensor normal = ((hidden - mean) / tf.sqrt(variance + 1e-3f) * Weights("norm/gamma", 5)) + Weights("norm/beta", 5);
        IVariableV1 movingMean = State("norm/moving_mean"), movingVariance = State("norm/moving_variance");
        Tensor dropped = tf.nn.dropout(normal, rate: 0.25f, seed: 1);
        Tensor decoded = tf.matmul(dropped, Weights("decoded/kernel", 5, 4)) + Weights("decoded/bias", 4);
        Tensor output = tf.matmul(dropped, Weights("output/kernel", 5, 1)) + Weights("output/bias", 1);
        Tensor loss = tf.reduce_mean(tf.square(decoded - copy)) + tf.reduce_mean(tf.reduce_sum(tf.square(output - y), 1) * share);
        var optimizer = tf.train.AdamOptimizer(0.01f);
        var gradients = optimizer.compute_gradients(loss);
        Operation train = tf.group(
            new[] { optimizer.apply_gradients(gradients), Average(movingMean, mean), Average(movingVariance, variance) });
        using var sess = tf.Session(graph);
        sess.run(tf.global_variables_initializer());

        using var recorder = new Recorder("two-heads.run");
        var recorded = new SessionRecorder(
            recorder, sess, loss, gradients,
            state: new[] { movingMean, movingVariance }, layers: new[] { ("hidden", hidden), ("dropout", dropped) });
        recorded.LoadWeights("two-heads.safetensors");
        for (int step = 0; step < 5; step++)
        {
            recorded.Step(
                train, new FeedItem[] { (a, xs), (b, words) }, new FeedItem[] { (copy, xs), (y, ys) },
                sampleWeights: new FeedItem[] { null, (share, shares) });
        }
        recorded.Finish();
    }

    // A loss with no targets, an integer counter, and a feed that is no part of the batch.
    private static void Counted(NDArray xs)
    {
        Graph graph = tf.Graph().as_default();
        Tensor x = tf.placeholder(tf.float32, new Shape(-1, 4)), scale = tf.placeholder(tf.float32, Shape.Scalar);
        IVariableV1 count = tf.Variable(0L, trainable: false, name: "count");
        Tensor loss = scale * tf.reduce_mean(tf.square(x - Weights("center", 4)));
        Operation train = tf.group(
            new[] { tf.train.GradientDescentOptimizer(0.5f).minimize(loss), count.assign(count.AsTensor() + tf.constant(1L)).op });
        using var sess = tf.Session(graph);
        sess.run(tf.global_variables_initializer());

        using var recorder = new Recorder("counted.run");
        var recorded = new SessionRecorder(recorder, sess, loss, state: new[] { count });
        recorded.LoadWeights("counted.safetensors");
        for (int step = 0; step < 2; step++)
        {
            recorded.Step(train, new FeedItem[] { (x, xs) }, null, others: new FeedItem[] { (scale, 2f) });
        }
        recorded.Finish();
    }

    // The sum a + b hands one gradient tensor to both; the batch is fed as plain arrays of doubles.
    private static void SharedGradient()
    {
        Graph graph = tf.Graph().as_default();
        Tensor x = tf.placeholder(tf.float64, new Shape(2)), y = tf.placeholder(tf.float64, new Shape(2));
        var a = tf.Variable(new[] { 1.0, 2.0 }, name: "a");
        var b = tf.Variable(new[] { 3.0, 4.0 }, name: "b");
        Tensor loss = tf.reduce_sum((a.AsTensor() + b.AsTensor()) * x - y);
        var optimizer = tf.train.GradientDescentOptimizer(0.5f);
        var gradients = optimizer.compute_gradients(loss);
        Operation train = optimizer.apply_gradients(gradients);
        using var sess = tf.Session(graph);
        sess.run(tf.global_variables_initializer());

        using var recorder = new Recorder("shared.run");
        var recorded = new SessionRecorder(recorder, sess, loss, gradients);
        recorded.Run(train, new(x, new[] { 2.0, 4.0 }), new(y, new[] { 0.0, 1.0 }));
        recorded.Finish();
    }
}
